"""The families q(x|v), and what each is trained on."""
