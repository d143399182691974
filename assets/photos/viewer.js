// One image under one bias: the photograph beside its classes, each lighting the other.

const CUES = {
  area_share: (value, alone) => percent(value) + (alone ? " of the image" : ""),
  mask_area: (value) => `${Math.round(value).toLocaleString("en")} px² of mask`,
  distance: (value, alone) => `${Math.round(value)} px` + (alone ? " from centre" : ""),
  boxes: (value) => (value === 1 ? "1 box" : `${value} boxes`),
  frequency: (value) => `f = ${value.toLocaleString("en", { maximumSignificantDigits: 2 })}`,
  first_mentions: (value) => `first in ${value}`,
};

class Viewer {
  constructor(parent, onBias) {
    this.onBias = onBias;
    this.stage = el("div", "stage");
    this.bar = el("div", "bar-below");
    this.cards = el("div", "cards");
    this.rule = el("p", "rule muted");
    this.rows = el("div", "rows");
    this.below = el("div", "below");
    const heading = el("b", "", "The chance that each class is the one named");
    const choice = el("div", "", el("p", "muted", "Each bias, and the class that it favours here"), this.cards);
    this.panel = el("div", "panel", choice, el("div", "", heading, this.rule), this.rows, this.below);
    this.node = el("div", "viewer", el("div", "left", this.stage, this.bar), this.panel);
    parent.append(el("div", "room", this.node));
    new ResizeObserver(() => this.shot && this.paint()).observe(this.stage);
  }

  offer({ biases, bias: chosen }) {
    this.biases = biases;
    this.bias = biases.find((bias) => bias.name === chosen) ?? biases[0];
    this.cards.replaceChildren(...biases.map((bias) => {
      const card = button("card", bias.description, () => this.choose(bias), el("b", "clipped", bias.name), el("span", "clipped muted"));
      card.style.setProperty("--hue", bias.colour);
      card.dataset.bias = bias.name;
      return card;
    }));
  }

  choose(bias) {
    this.bias = bias;
    this.paint();
    this.onBias(bias.name);
  }

  show(shot) {
    this.shot = shot;
    this.lit = undefined;
    this.frame = new Frame(shot);
    this.stage.replaceChildren(this.frame.node);
    this.stage.style.setProperty("--ratio", shot.size[0] / shot.size[1]);
    for (const { box, outline } of this.frame.boxes) this.lights(outline, box.class);
    // One order for all biases, so that a bar can be followed from one to the next.
    const total = (name) => this.biases.reduce((sum, bias) => sum + (shot.probabilities[bias.name]?.[name] ?? 0), 0);
    this.rows.replaceChildren(...[...shot.present].sort((a, b) => total(b) - total(a)).map((name) => {
      const row = el("div", "row", el("span", "clipped", name), el("span", "track", el("span", "bar"), el("span", "dots")), el("b", "figure"), el("span", "why clipped muted"));
      Object.assign(row, { tabIndex: 0, title: name }).dataset.class = name;
      return this.lights(row, name);
    }));
    this.rows.classList.toggle("roomy", shot.present.length <= (shot.captions.length ? 5 : 8));
    this.drawn = el("p", "muted", "● A stored label set drew this class.");
    this.below.replaceChildren(this.drawn, ...shot.remarks.map((text) => el("p", "muted", text)));
    if (shot.captions.length) this.below.append(el("b", "", shot.simulated ? "Simulated captions" : "What people wrote"));
    this.below.append(...shot.captions.map((caption) => quote(caption, (name) => this.light(name))));
    this.paint();
  }

  lights(node, name) {
    node.onpointerenter = node.onfocus = () => this.light(name);
    node.onpointerleave = node.onblur = () => this.light();
    return node;
  }

  light(name) {
    this.lit = name;
    this.paint();
  }

  paint() {
    const { shot, bias, lit } = this;
    const chances = shot.probabilities[bias?.name] ?? {};
    const cues = shot.measured ? (bias?.cues ?? []) : [];
    this.node.style.setProperty("--hue", bias?.colour ?? "grey");
    this.rule.textContent = bias ? bias.description + (bias.note ? ` Here: ${bias.note}.` : "") : "No bias is chosen.";
    for (const card of this.cards.children) {
      const its = shot.probabilities[card.dataset.bias] ?? {};
      const first = likeliest(its);
      card.lastChild.textContent = first ?? (Object.keys(its).length ? "no favourite" : "–");
      card.setAttribute("aria-pressed", card.dataset.bias === bias.name);
    }
    const drawn = shot.drawn.filter((draw) => draw.bias === bias?.name && draw.note === bias.note);
    this.drawn.hidden = !drawn.length;
    for (const row of this.rows.children) {
      const name = row.dataset.class;
      const [, track, figure, why] = row.children;
      const draws = drawn.filter((draw) => draw.class === name).length;
      const value = (cue) => shot.cues[cue === "frequency" ? `f_i (${bias.name})` : cue]?.[name];
      const reasons = (bias?.cues ?? []).filter((cue) => cue in CUES && value(cue) != null);
      track.firstChild.style.width = `${100 * (chances[name] ?? 0)}%`;
      track.lastChild.textContent = draws > 5 ? `● ×${draws}` : "●".repeat(draws);
      figure.textContent = name in chances ? percent(chances[name]) : "";
      why.textContent = why.title = reasons.map((cue) => CUES[cue](value(cue), reasons.length === 1)).join(" · ");
      row.classList.toggle("lit", name === lit);
    }
    const look = this.bare ? { only: true, lit } : { chances, lit, cues };
    this.frame.paint(look);
    this.frame.annotate(look);
  }
}
