"""Object detection: scored boxes, judged by mean average precision."""
