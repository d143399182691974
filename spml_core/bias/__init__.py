"""Which class an annotator names: the rules, their inputs, and the label sets they draw."""
