// The sentence under the picture. Its numbers and its verbs come from the frames that are drawn.

const strong = (text) => `*${text}*`;

/** "recall falls from 0.634 to *0.148*" */
function change(name, before, after) {
  if (after == null) return `${name} is ${strong("undefined")}, as nothing reaches the threshold`;
  if (before == null) return `${name} is ${strong(fixed(after))}`;
  if (fixed(before) === fixed(after)) return `${name} stays at ${strong(fixed(after))}`;
  const verb = Math.abs(after - before) < 0.005 ? "barely moves," : after < before ? "falls" : "rises";
  return `${name} ${verb} from ${fixed(before)} to ${strong(fixed(after))}`;
}

function changes(read, before, after) {
  const names = { recall: "recall", precision: "precision", auroc: "AUROC" };
  const [first, second, third] = Object.entries(names).map(([key, name]) => change(name, read(before, key), read(after, key)));
  return `${first}; ${second}; ${third}`;
}

const REPAIR_NOTES = {
  none: () => "Nothing is repaired yet: choose a repair.",
  "known-c": (frame) => `Every risk is divided by c = ${fixed(frame.c, 2)}, and ${fixed(100 * frame.clipped, 1)}% of them are cut off at 1. The order of the examples cannot improve, and the model's own errors remain.`,
  "elkan-noto": (frame) => `Elkan and Noto estimate c without new labels, as the mean risk of held-out labelled positives: ${fixed(frame.c, 2)}, where the truth is ${fixed(1 - frame.missing, 2)}. That runs low where the classes overlap.`,
  audit: (frame) => `An audit checks a sample of the unlabelled examples, and puts c at ${fixed(frame.c, 2)} (95% interval ${fixed(frame.c_low, 2)} to ${fixed(frame.c_high, 2)}). It trusts the labelled positives, so wrong labels mislead it.`,
  "prior-odds": () => "Prior-odds correction is told the true rate, and shifts every risk's odds. It is made for negatives that were sampled away, not for positives that hide among them.",
};

const FINDINGS = {
  training({ read, frame, complete, noise }) {
    if (!frame.missing && !noise) {
      return `With every label there, the model finds ${strong(percent(read(frame, "recall")))} of the positives. Drag the slider to take labels away.`;
    }
    const flipped = noise ? ` and ${percent(noise)} of the labels flipped` : "";
    return `With ${percent(frame.missing)} of the positives unlabelled${flipped}, ${changes(read, complete, frame)}. The model learns who gets a label, not who is positive: its mean risk is ${strong(fixed(frame.mean_risk))}, where ${fixed(100 * frame.recorded_rate, 1)}% of the examples are labelled positive and ${fixed(100 * frame.true_rate, 1)}% truly are.`;
  },
  mechanism({ read, of }) {
    const kept = of("hard").c_by_fifth.map(percent).join(", ");
    const propped = read(of("hard"), "recall") > read(of("random"), "recall") + 0.02;
    const why = propped ? " That recall rests on the easy positives, which kept their labels." : "";
    return `When hard positives are missed more often, from the easiest fifth to the hardest ${strong(kept)} keep their label. Compared with missing as many at random, ${changes(read, of("random"), of("hard"))}.${why}`;
  },
  evaluation({ read, of, unhidden }) {
    return `Keep the model, and hide ${percent(of("test").missing)} of the test positives: ${changes(read, unhidden, of("test"))}. Hide them in training instead: ${changes(read, unhidden, of("training"))}.`;
  },
  repair({ frame, line, of }) {
    const [random, hard] = [of("random", line.repair), of("hard", line.repair)];
    return `${REPAIR_NOTES[line.repair](frame)} Mean risk is ${strong(fixed(random.mean_risk))} if positives were missed at random, and ${strong(fixed(hard.mean_risk))} if hard ones were missed more often. The true rate is ${fixed(frame.true_rate)}.`;
  },
};

function say(paragraph, sentence) {
  const part = (text, i) => (i % 2 ? Object.assign(document.createElement("strong"), { textContent: text }) : text);
  paragraph.replaceChildren(...sentence.split("*").map(part));
}
