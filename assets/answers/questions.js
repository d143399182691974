// Questions about one class, as a grid of photographs: click those that show it.

class Questions extends Answering {
  grid = el("div", "grid");

  constructor(root, outbox) {
    super(root, outbox);
    root.append(this.grid, this.actions);
  }

  build() {
    const { shots, label } = this.data;
    this.tiles = shots.map((shot, place) => {
      const frame = new Frame({ ...shot, boxes: shot.region ? [{ class: "", xywh: shot.region }] : [] });
      frame.paint({});
      const toggle = (event) => this.say(shot.row, label, !this.answer(place), event);
      const tile = button("question", shot.problem || shot.title, toggle, frame.node, el("b", "verdict"));
      tile.style.setProperty("--ratio", shot.size[0] / shot.size[1]);
      tile.dataset.row = shot.row;
      tile.disabled = !shot.photo;
      return tile;
    });
    this.root.dataset.class = this.data.class;
    this.grid.replaceChildren(...this.tiles);
    return this.tiles.filter((tile) => !tile.disabled);
  }

  paint() {
    this.tiles.forEach((tile, place) => {
      const answer = this.answer(place);
      tile.ariaPressed = answer === true;
      setText(tile.lastChild, { true: "✓ yes", false: "no" }[answer] ?? (tile.disabled ? "no photograph" : ""));
    });
    const left = this.seen.offScreen.length;
    setText(this.next, left && left < this.seen.watched.length
      ? `Show the ${left === 1 ? "photograph" : `${left} photographs`} that you have not seen (Enter)`
      : `The others have no ${this.data.class}: ${this.data.onward} (Enter)`);
  }

  implied() {
    const { shots, label } = this.data;
    return shots.filter((shot) => shot.photo).map((shot) => [shot.row, label, false]);
  }

  answer(place) {
    return this.outbox.latest(this.data.shots[place].row, this.data.label, this.data.answers[place]);
  }
}

export default (component) => Questions.mount("questions", component);
