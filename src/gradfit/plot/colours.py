"""The colours of the figures, as plain text, so that a web page can share them."""

from gradfit.engine.rules import Rule

# Okabe and Ito's colours, which stay distinct with every common kind of colour blindness.
VERMILION, BLUE, GREEN, ORANGE = "#d55e00", "#0072b2", "#009e73", "#e69f00"
PURPLE, SKY, YELLOW = "#cc79a7", "#56b4e9", "#f0e442"
INK, GREY, FAINT = "#1c2430", "#66707d", "#e4e7eb"
SERIES = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY)
SURFACE = ("#64778d", "#b0bdcb", "#e0e6ec", "#fbfcfd")  # from low to high; lightness alone carries the value

OPTIMIZERS = {
    "batch": VERMILION,
    "sgd": ORANGE,
    "minibatch": GREEN,
    "momentum": PURPLE,
    "nesterov": "#882255",
    "adagrad": "#00a6cf",
    "rmsprop": "#8a8a1f",
    "adam": BLUE,
    "custom": "#7a3fd1",
    "default": INK,
}


def colour_of(rule: Rule | None) -> str:
    """An optimizer has one colour in every figure. None is the default optimizer."""
    if rule is None or rule.is_custom:
        return OPTIMIZERS["custom" if rule else "default"]
    if rule.name == "gd":
        return OPTIMIZERS[{None: "batch", 1: "sgd"}.get(rule.batch_size, "minibatch")]
    return OPTIMIZERS.get("nesterov" if getattr(rule, "nesterov", False) else rule.name, OPTIMIZERS["custom"])
