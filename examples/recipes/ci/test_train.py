from train import train


def test_training(samebits_pin):
    samebits_pin(train, steps=10)
