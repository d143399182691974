// One photograph of the pilot: click each class that it shows.

class Pilot extends Answering {
  search = Object.assign(el("input"), { placeholder: "Type a class, then Enter", ariaLabel: "Find a class" });
  picture = el("div", "slot");
  caption = el("p", "muted");
  list = el("div", "chips");

  constructor(root, outbox) {
    super(root, outbox);
    this.search.oninput = () => this.paint();
    this.next.textContent = "Nothing else: next photograph (Enter)";
    root.append(el("div", "left", this.picture, this.caption, this.actions), el("div", "right", this.search, this.list));
  }

  build() {
    const { shot, classes } = this.data;
    const frame = new Frame(shot);
    frame.paint({});
    this.picture.style.width = `min(100%, min(400px, 70vh) * ${shot.size[0] / shot.size[1]})`;
    this.picture.replaceChildren(frame.node, ...(shot.photo ? [this.magnifier(0)] : []));
    this.root.dataset.row = shot.row;
    this.next.disabled = !shot.photo;
    if (JSON.stringify(classes) !== this.listed) {
      this.listed = JSON.stringify(classes);
      this.chips = classes.map(([label, name]) => {
        const node = button("chip", name, (event) => this.set(label, !this.has(label), event), name);
        return { label, name: name.toLowerCase(), node };
      });
      this.list.replaceChildren(...this.chips.map(({ node }) => node));
    }
    return [frame.node];
  }

  paint() {
    const matches = this.matches();
    const found = new Set(matches);
    setText(this.caption, this.data.shot.problem || this.data.shot.title);
    for (const chip of this.chips) {
      chip.node.ariaPressed = this.has(chip.label);
      chip.node.hidden = !found.has(chip) && !this.has(chip.label);
      chip.node.classList.toggle("first", Boolean(this.typed) && chip === matches[0]);
    }
  }

  get shots() {
    return [this.data.shot];
  }

  implied() {
    return this.chips.map(({ label }) => [this.data.shot.row, label, this.has(label)]);
  }

  has(label) {
    return this.outbox.latest(this.data.shot.row, label, this.data.present.includes(label));
  }

  set(label, present, event) {
    if (this.leaving) return;
    this.search.value = "";
    this.say(this.data.shot.row, label, present, event);
  }

  get typed() {
    return this.search.value.trim().toLowerCase();
  }

  // The classes that hold the typed text, with the best match first.
  matches() {
    const { typed } = this;
    const rank = ({ name }) => (name === typed ? 0 : name.startsWith(typed) ? 1 : 2);
    return this.chips.filter(({ name }) => name.includes(typed)).sort((a, b) => rank(a) - rank(b));
  }

  onKey(key) {
    if (/^\S$/.test(key)) this.search.focus({ preventScroll: true });
    if (!this.typed) return super.onKey(key);
    const [best] = this.matches();
    if (key === "Enter" && best) this.set(best.label, true);
    return key === "Enter";
  }
}

export default (component) => Pilot.mount("pilot", component);
