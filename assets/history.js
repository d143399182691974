// Streamlit adds a history entry for every write to the address, defaults included.
// Here only the first write after a click or a key press adds one; the others amend it.

const push = history.pushState.bind(history);
let chosen = false;
let lastKey = "";

history.pushState = (...entry) => {
  chosen ? push(...entry) : history.replaceState(...entry);
  chosen = false;
};

function note(event) {
  const key = event.key ?? "";
  // A run of arrow keys, through images or along a slider, is one choice.
  const stepping = key.startsWith("Arrow") && lastKey.startsWith("Arrow");
  const leaving = event.altKey || event.metaKey;
  if (!stepping && !leaving) chosen = true;
  lastKey = key;
}

addEventListener("pointerdown", note, true);
addEventListener("click", note, true); // all that a screen reader sends
addEventListener("keydown", note, true);
addEventListener("popstate", () => {
  chosen = false;
  lastKey = "";
});

export default function ({ data, setTriggerValue }) {
  if (data.awaited) setTriggerValue("ready", true);
}
