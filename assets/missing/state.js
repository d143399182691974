// What the sliders and buttons are set to. The picture changes it, and address.js keeps it in the URL.
const sliders = (globalThis.missingLabels ??= Object.assign(new EventTarget(), { state: null }));
