def run_once() -> None:
    pass
