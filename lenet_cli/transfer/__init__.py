"""Transfer learning: pretrained networks, replacing the class layer, and the frozen layers' features."""
