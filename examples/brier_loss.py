"""A reward loss: rlhf train reacher --reward-loss brier_loss:compute_loss"""


def compute_loss(probabilities, targets):
    """Return the squared error. It is bounded, so a wrong label has a bounded effect."""
    return (probabilities - targets) ** 2
