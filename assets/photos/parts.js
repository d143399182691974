// What the viewer, the gallery and the table of bars share.

// Children that are strings become text, never markup.
function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function button(className, title, onclick, ...children) {
  return Object.assign(el("button", className, ...children), { title, onclick, type: "button" });
}

function percent(share) {
  if (share > 0 && share < 0.005) return "<1%";
  return share < 1 && share >= 0.995 ? ">99%" : `${Math.round(100 * share)}%`;
}

// The key of the largest value, or nothing if that is shared.
function likeliest(chances) {
  const [first, second] = Object.entries(chances ?? {}).sort((a, b) => b[1] - a[1]);
  return first && !(second && first[1] - second[1] < 1e-9) ? first[0] : undefined;
}

// A caption with its mentions of classes marked, the first one strongly.
function quote({ text, mentions }, hover = () => {}) {
  const letters = [...text]; // Python counts code points
  const line = el("p", "quote");
  let done = 0;
  for (const mention of mentions) {
    const mark = el("mark", done ? "" : "first", letters.slice(mention.start, mention.stop).join(""));
    mark.title = mention.class;
    mark.onpointerenter = () => hover(mention.class);
    mark.onpointerleave = () => hover();
    line.append(letters.slice(done, mention.start).join(""), mark);
    done = mention.stop;
  }
  line.append(letters.slice(done).join(""));
  return line;
}
