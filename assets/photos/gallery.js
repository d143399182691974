// Photographs in rows of equal height. A click answers with the place of its photograph.

export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".gallery") ?? parentElement.appendChild(el("div", "gallery"));
  root.style.setProperty("--height", `${data.height}px`);
  root.classList.toggle("worded", data.shots.some((shot) => shot.captions.length));
  root.replaceChildren(...data.shots.map((shot, place) => {
    const region = shot.region && { class: "", xywh: shot.region };
    const frame = new Frame(region ? { ...shot, boxes: [region] } : shot);
    const marked = region ? "" : shot.marked;
    const only = !shot.chances && Boolean(shot.photo || marked);
    frame.paint({ chances: shot.chances, lit: marked, only, heat: shot.heat });
    const words = el("span", "words", shot.title && el("b", "clipped", shot.title), shot.note && el("span", "muted", shot.note));
    const title = [shot.title, shot.note, shot.problem].filter(Boolean).join(" · ");
    const tile = button("tile", title, () => setTriggerValue("clicked", place), frame.node, words);
    tile.append(...shot.captions.map((caption) => quote(caption)));
    tile.style.setProperty("--ratio", Math.min(Math.max(shot.size[0] / shot.size[1], 0.5), 2.5));
    tile.dataset.row = shot.row;
    tile.disabled = !data.clickable;
    tile.setAttribute("aria-pressed", shot.chosen);
    return tile;
  }));

  // A viewer on the same page says what it shows, sooner than the server could.
  const follow = () => {
    for (const tile of root.children) tile.classList.toggle("shown", tile.dataset.row === document.body.dataset.shownRow);
  };
  root.following?.disconnect();
  root.following = new MutationObserver(follow);
  root.following.observe(document.body, { attributeFilter: ["data-shown-row"] });
  follow();
  return () => root.following.disconnect();
}
