// Answers on their way to the server. Each is sent again until the server says that it is stored.

const RESEND_MS = 3000; // doubled each time, since sending interrupts a slow server

class Outbox {
  pending = [];
  status = el("span", "status muted");

  // said and implied: lists of [row, class, present]. go: what to show once they are stored.
  post({ said = [], implied = [], go }) {
    this.pending.push({ id: `${Date.now()}-${Math.random()}`, said, implied, go });
    this.flush();
  }

  flush(wait = RESEND_MS) {
    clearTimeout(this.timer);
    this.status.textContent = this.pending.length ? "Saving…" : "Saved";
    if (!this.pending.length) return;
    this.send("answered", this.pending);
    this.timer = setTimeout(() => this.status.isConnected && this.flush(2 * wait), wait);
  }

  // Call it with each answer of the server. It returns what undoes it.
  listen({ data, setTriggerValue }, onKey) {
    this.send = setTriggerValue;
    if (this.pending.length) {
      this.pending = this.pending.filter(({ id }) => !data.stored.includes(id));
      if (!this.pending.length) this.flush();
    }
    this.stop?.();
    const listening = new AbortController();
    const until = { signal: listening.signal };
    addEventListener("beforeunload", (event) => this.pending.length && event.preventDefault(), until);
    document.addEventListener("keydown", (event) => {
      const [target] = event.composedPath();
      const busy = target.matches?.("input, textarea, [role=grid], [role=listbox], a") && !target.dataset.ours;
      if (busy || event.repeat || event.altKey || event.ctrlKey || event.metaKey) return;
      if (onKey(event.key)) {
        event.preventDefault();
        event.stopPropagation();
      }
    }, { ...until, capture: true });
    return (this.stop = () => listening.abort());
  }

  // Until the next view arrives, a key must not answer for what nobody has seen.
  get leaving() {
    return this.pending.some(({ go }) => go !== undefined);
  }

  // What the server holds, as the clicks since then change it.
  latest(row, name, stored) {
    const clicks = this.pending.flatMap(({ said }) => said);
    return clicks.findLast((click) => click[0] === row && click[1] === name)?.[2] ?? stored;
  }
}
