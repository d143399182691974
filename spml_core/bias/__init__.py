"""Which class an annotator names: bias models, their inputs, and the label sets they draw."""
