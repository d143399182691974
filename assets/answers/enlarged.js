// One photograph of a view, as large as the window. Opening and closing it answer nothing.

class Enlarged {
  image = Object.assign(el("img"), { alt: "" });
  yes = button("yes", "", () => this.view.toggle(this.place));
  steps = [button("", "Left arrow", () => this.step(-1), "Previous"), button("", "Right arrow", () => this.step(1), "Next")];
  node = el("dialog", "enlarged", this.image,
    el("div", "actions", this.yes, ...this.steps, button("", "", (event) => this.close(event), "Close (Esc)")));

  constructor(view) {
    this.view = view;
    this.node.tabIndex = -1;
    this.node.onclick = (event) => !event.target.matches("button") && this.close(event);
  }

  get isOpen() {
    return this.node.open;
  }

  open(place) {
    const shot = this.view.shots[place];
    if (!shot?.photo || this.view.leaving) return;
    this.place = place;
    if (!this.isOpen) this.node.showModal();
    this.node.focus();
    this.view.request("enlarged", shot.row); // the small copy stands in until the large one comes
    this.paint();
  }

  step(by) {
    const { shots } = this.view;
    let place = this.place + by;
    while (shots[place] && !shots[place].photo) place += by;
    this.open(place);
  }

  close(event) {
    this.node.close();
    if (event?.detail) this.view.takeFocus(); // so that Enter after a mouse click goes on
  }

  paint() {
    if (!this.isOpen) return;
    const [shot, { large }] = [this.view.shots[this.place], this.view.data];
    const source = (large?.row === shot.row && large.photo) || shot.photo;
    if (this.image.src !== source) this.image.src = source;
    const question = this.view.question?.(this.place);
    for (const each of [this.yes, ...this.steps]) each.hidden = !question;
    this.yes.ariaPressed = Boolean(question?.yes);
    setText(this.yes, `${question?.yes ? "✓ " : ""}${question?.text}`);
  }

  // Returns whether the key was used. The browser itself handles Escape.
  onKey(key) {
    if (["enter", "z"].includes(key)) this.close();
    else if (key === "arrowleft") this.step(-1);
    else if (key === "arrowright") this.step(1);
    else if (key === "y" && !this.yes.hidden) this.view.toggle(this.place);
    else return false;
    return true;
  }
}
