"""Trains PPO on CartPole with Stable-Baselines3, to the same policy and score in every run."""

import gymnasium
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import samebits


def main():
    model = PPO("MlpPolicy", "CartPole-v1", n_steps=64, batch_size=32, n_epochs=2, device="cpu", verbose=1)
    model.learn(total_timesteps=128)
    # The buffer holds how long the episodes took, in a form that `samebits check` cannot tell from a result.
    model.save("ppo.zip", exclude=["ep_info_buffer"])
    reward, _ = evaluate_policy(model, Monitor(gymnasium.make("CartPole-v1")), n_eval_episodes=2)
    print(reward, samebits.fingerprint(model.policy))


if __name__ == "__main__":
    # PPO's own `seed=` would reach its training environment, but not the one for evaluation.
    samebits.enable_determinism(seed=0, portable=True)
    main()
