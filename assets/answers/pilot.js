// One image of the pilot: click each class that it has.

export default function (component) {
  const { data, parentElement } = component;
  const root = parentElement.querySelector(".pilot") ?? parentElement.appendChild(el("div", "pilot"));
  const outbox = (root.outbox ??= new Outbox());
  const search = (root.search ??= Object.assign(el("input"), { placeholder: "Type a class, then Enter", ariaLabel: "Find a class" }));
  const { row, photo } = data.shot;
  const has = (name) => outbox.latest(row, name, data.present.includes(name));
  const typed = () => search.value.trim().toLowerCase();

  const toggle = (name) => {
    if (outbox.leaving) return;
    outbox.post({ said: [[row, name, !has(name)]] });
    search.value = "";
    paint();
  };
  const leave = (go, implied) => {
    if (!outbox.leaving) outbox.post({ implied, go });
    paint();
  };
  const finish = () => leave(data.next, photo ? data.classes.map((name) => [row, name, has(name)]) : []);
  const chips = data.classes.map((name) => button("chip", name, () => toggle(name), name));

  function matches() {
    const rank = (name) => (name.toLowerCase() === typed() ? 0 : name.toLowerCase().startsWith(typed()) ? 1 : 2);
    return data.classes.filter((name) => name.toLowerCase().includes(typed())).sort((a, b) => rank(a) - rank(b));
  }

  function paint() {
    const found = matches();
    root.classList.toggle("leaving", outbox.leaving);
    data.classes.forEach((name, place) => {
      chips[place].setAttribute("aria-pressed", has(name));
      chips[place].hidden = !found.includes(name) && !has(name);
      chips[place].classList.toggle("first", Boolean(typed()) && name === found[0]);
    });
  }

  function onKey(key) {
    if (typed() && key === "Enter") matches().length && toggle(matches()[0]);
    else if (!typed() && ["Enter", "ArrowRight"].includes(key)) finish();
    else if (!typed() && key === "ArrowLeft") leave(data.previous);
    else return void (/^\S$/.test(key) && search.focus());
    return true;
  }

  const stop = outbox.listen(component, onKey);
  Object.assign(search, { oninput: paint }).dataset.ours = "yes";
  const frame = new Frame({ ...data.shot, boxes: [] });
  frame.paint({});
  frame.node.style.width = `min(100%, ${(400 * data.shot.size[0]) / data.shot.size[1]}px)`;
  const actions = el("div", "actions",
    button("", "←", () => leave(data.previous), "Back"),
    button("", "Leave it unfinished", () => leave(data.next), "Skip"),
    Object.assign(button("next", "Enter or →", finish, "Nothing else: next image (Enter)"), { disabled: !photo }),
    outbox.status);
  // The search box stays in place, so that it keeps its focus and its text.
  if (!root.firstChild) root.append(el("div", "left"), el("div", "right", search, el("div", "chips")));
  root.firstChild.replaceChildren(frame.node, el("p", "muted", data.shot.problem || data.shot.title), actions);
  root.querySelector(".chips").replaceChildren(...chips);
  root.dataset.row = row;
  paint();
  return stop;
}
