// One class's questions as a grid of photographs: click those that have it.

export default function (component) {
  const { data, parentElement } = component;
  const root = parentElement.querySelector(".questions") ?? parentElement.appendChild(el("div", "questions"));
  const outbox = (root.outbox ??= new Outbox());
  const state = (place) => outbox.latest(data.shots[place].row, data.class, data.answers[place]);

  const tiles = data.shots.map((shot, place) => {
    const frame = new Frame({ ...shot, boxes: shot.region ? [{ class: "", xywh: shot.region }] : [] });
    frame.paint({});
    const toggle = () => {
      outbox.post({ said: [[shot.row, data.class, !state(place)]] });
      paint();
    };
    const tile = button("question", shot.problem || shot.title, toggle, frame.node, el("b", "verdict"));
    tile.style.setProperty("--ratio", shot.size[0] / shot.size[1]);
    tile.dataset.row = shot.row;
    tile.disabled = !shot.photo;
    return tile;
  });

  function paint() {
    root.classList.toggle("leaving", outbox.leaving);
    tiles.forEach((tile, place) => {
      tile.setAttribute("aria-pressed", state(place) === true);
      tile.lastChild.textContent = { true: "✓ yes", false: "no" }[state(place)] ?? (tile.disabled ? "no photograph" : "");
    });
  }

  function finish() {
    if (outbox.leaving) return;
    const seen = data.shots.filter((shot) => shot.photo);
    outbox.post({ implied: seen.map((shot) => [shot.row, data.class, false]), go: data.next });
    paint();
  }

  // A key first brings the last row into view, so that it answers for nothing unseen.
  function onKey(key) {
    if (!["Enter", "ArrowRight"].includes(key)) return false;
    if (next.getBoundingClientRect().top > innerHeight) next.scrollIntoView({ block: "end" });
    else finish();
    return true;
  }

  const stop = outbox.listen(component, onKey);
  const next = button("next", "Enter or →", finish, `The others have no ${data.class}: next class (Enter)`);
  root.dataset.class = data.class;
  root.replaceChildren(el("div", "grid", ...tiles), el("div", "actions", next, outbox.status));
  paint();
  return stop;
}
