"""From sample images to INT8 scales and weights."""
