// A photograph with what is drawn over it: boxes, their tags, the reasons for a bias, a heat map.

const CROWD = 10; // boxes, beyond which only the class that stands out is labelled in full
const HEAT = [[12, 10, 45, 165], [190, 45, 110, 120], [255, 225, 80, 140]]; // low, middle, high

class Frame {
  constructor(shot) {
    this.shot = shot;
    const [width, height] = shot.size;
    const photo = shot.photo && Object.assign(el("img", "photo"), { src: shot.photo, alt: "" });
    this.veil = el("div", "veil");
    this.heat = el("canvas", "heat");
    this.notes = el("div", "notes");
    // The small boxes come last, so that they lie on top and can be reached.
    const area = (box) => box.xywh[2] * box.xywh[3];
    this.boxes = [...shot.boxes].sort((a, b) => area(b) - area(a)).map((box) => ({
      box,
      sprite: box.sprite && Object.assign(el("img", "sprite"), { src: box.sprite, alt: "" }),
      window: this.veil.appendChild(el("div")),
      outline: el("div", "box"),
    }));
    const all = (part) => this.boxes.map((each) => each[part]);
    this.node = el("div", "frame", photo, ...all("sprite"), this.veil, this.heat, ...all("outline"));
    this.node.append(this.notes);
    this.node.style.setProperty("--ratio", width / height);
    for (const { box, outline } of this.boxes) outline.dataset.class = box.class;
  }

  // chances: by class. lit: the class that stands out. only: leave the other classes' boxes out.
  paint({ chances, lit, only, heat, cues = [] }) {
    const most = Math.max(...Object.values(chances ?? {}));
    const veiled = !heat && this.boxes.some(({ box }) => box.class === lit || chances?.[box.class]);
    this.node.classList.toggle("veiled", veiled);
    this.node.classList.toggle("areas", cues.includes("area_share"));
    for (const { box, sprite, window, outline } of this.boxes) {
      const chance = chances?.[box.class];
      const strength = lit != null ? +(box.class === lit) : chance === undefined ? 0.7 : chance / most;
      for (const part of [sprite, window, outline].filter(Boolean)) {
        Object.assign(part.style, this.place(box.xywh));
        part.style.setProperty("--strength", strength);
      }
      outline.style.setProperty("--chance", chance ?? 0.2);
      outline.classList.toggle("lit", box.class === lit);
      outline.hidden = window.hidden = Boolean(only) && box.class !== lit;
    }
    this.node.classList.toggle("hot", Boolean(heat));
    this.heat.hidden = !heat;
    if (heat) this.paintHeat(heat);
  }

  paintHeat(grid) {
    Object.assign(this.heat, { width: grid[0].length, height: grid.length });
    const pixels = grid.flat().flatMap((value) => {
      const [from, to] = value < 0.5 ? HEAT : HEAT.slice(1);
      const along = value < 0.5 ? 2 * value : 2 * value - 1;
      return from.map((start, channel) => start + along * (to[channel] - start));
    });
    const image = new ImageData(new Uint8ClampedArray(pixels), grid[0].length);
    this.heat.getContext("2d").putImageData(image, 0, 0);
  }

  // Tags and reasons. It measures them, so the frame must be on the page.
  annotate({ chances, lit, only, cues = [] }) {
    const [width, height] = this.shot.size;
    const scale = this.node.clientWidth / width;
    const rank = (box) => (box.class === lit ? 2 : (chances?.[box.class] ?? 0));
    const boxes = this.boxes.map(({ box }) => box).filter((box) => !only || box.class === lit);
    const [named, wanted, reasons, lines] = [new Set(), [], [], []];
    for (const box of boxes.sort((a, b) => rank(b) - rank(a))) {
      const [x, y, w, h] = box.xywh.map((value) => value * scale);
      const [dx, dy] = [x + w / 2 - (width * scale) / 2, y + h / 2 - (height * scale) / 2];
      const first = !named.has(box.class);
      const chance = chances?.[box.class];
      const faded = lit && box.class !== lit ? " faded" : "";
      const tag = el("span", `tag${faded}`, (first || chance === undefined) && el("span", "", box.class));
      if (chance !== undefined) tag.append(el("b", "", percent(chance)));
      named.add(box.class);
      const places = (tw, th) => [x, x + w - tw].flatMap((left) =>
        [y - th, y, y + h, y + h - th].map((top) => [left, top]));
      const full = boxes.length <= CROWD || box.class === boxes[0].class;
      if (first || full || Math.min(w, h) > 60) wanted.push({ node: tag, places, first });
      const reason = (text, cx, cy) => full && reasons.push({
        node: el("span", `reason${faded}`, text),
        places: (tw, th) => [0, 1.5, -1.5].map((down) => [cx - tw / 2, cy + (down - 0.5) * th]),
      });
      if (cues.includes("area_share") && w > 110 && h > 50)
        reason(`${percent((w * h) / (width * height * scale ** 2))} of the image`, x + w / 2, y + h / 2);
      if (cues.includes("distance") || cues.includes("closeness")) {
        const line = el("div", `ray${faded}${full ? "" : " thin"}`);
        line.style.cssText = `width: ${Math.hypot(dx, dy)}px; rotate: ${Math.atan2(dy, dx)}rad`;
        lines.push(line);
        if (Math.hypot(dx, dy) > 70)
          reason(`${Math.round(Math.hypot(dx, dy) / scale)} px`, x + w / 2 - dx / 2, y + h / 2 - dy / 2);
      }
    }
    const labels = [...wanted.filter((tag) => tag.first), ...wanted.filter((tag) => !tag.first), ...reasons];
    this.notes.replaceChildren(...lines, ...(lines.length ? [el("div", "centre")] : []), ...labels.map((each) => each.node));
    settle(labels, width * scale, height * scale);
  }

  place([x, y, w, h]) {
    const [width, height] = this.shot.size;
    const [left, top] = [`${(100 * x) / width}%`, `${(100 * y) / height}%`];
    return { left, top, width: `${(100 * w) / width}%`, height: `${(100 * h) / height}%` };
  }
}

// Give each label the first of its places that is free. One with no room is left out.
function settle(labels, width, height) {
  const sizes = labels.map(({ node }) => [node.offsetWidth, node.offsetHeight]);
  const taken = [];
  labels.forEach(({ node, places }, index) => {
    const [w, h] = sizes[index];
    const within = ([x, y]) => [Math.max(0, Math.min(x, width - w)), Math.max(0, Math.min(y, height - h))];
    const free = ([x, y]) => taken.every((t) => x >= t[0] + t[2] || t[0] >= x + w || y >= t[1] + t[3] || t[1] >= y + h);
    const spot = places(w, h).map(within).find(free);
    if (!spot) return node.remove();
    taken.push([...spot, w, h]);
    node.style.translate = `${spot[0]}px ${spot[1]}px`;
  });
}
