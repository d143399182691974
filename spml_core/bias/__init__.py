"""Which class an annotator names: the rules, their inputs, and the labels that they draw."""
