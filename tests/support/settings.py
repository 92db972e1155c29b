"""Settings under which a run trains in about a second."""


def format_flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


TINY = {"envs": 8, "rollout_steps": 64, "rounds": 4, "fit_updates": 3, "epochs": 2, "threads": 1}
TINY |= {"minibatch": 512}
TINY_FLAGS = format_flags(TINY)
TINY_GAME = TINY | {"envs": 3, "filmed": 2, "first_steps": 200, "minibatch": 64, "fit_batch": 2}
TINY_GAME_FLAGS = format_flags(TINY_GAME)
