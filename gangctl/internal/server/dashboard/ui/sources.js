// Keeps the answers to some requests fresh. Each is asked for by itself, so that a slow one holds up no other.
//
// A source is {path, query} with these options:
//   every     the milliseconds between two requests
//   key       stands for a query that changes with the time, and is then a function
//   keep      the last answer stays while that to a changed query is on its way
//   optional  the page tells of its errors itself, and is drawn without it; if it is "unless denied", a refusal asks for a token
import { denied, missing, parameters, request } from "./api.js";

export class Sources {
  #entries = new Map();

  constructor(onAnswer) {
    this.onAnswer = onAnswer;
  }

  // answer is undefined until the first one has come.
  answer = (name) => this.#entries.get(name)?.answer;
  value = (name) => this.answer(name)?.value;
  clear = () => this.#entries.clear();
  expire = () => this.#entries.forEach((entry) => (entry.due = 0));
  // refusal is the first answer that refuses the viewer, among those of sources that aren't merely optional.
  refusal = () => [...this.#entries.values()].find((entry) => entry.source.optional !== true && denied(entry.answer))?.answer;
  settled = () => [...this.#entries.values()].every((entry) => entry.answer);
  required = () => [...this.#entries.values()].filter((entry) => !entry.source.optional).map((entry) => entry.answer);

  // silence is the most milliseconds for which a source that isn't optional has been waiting for its answer.
  silence() {
    const waiting = [...this.#entries.values()].filter((entry) => entry.asked && !entry.source.optional);
    return Math.max(0, ...waiting.map((entry) => performance.now() - entry.asked));
  }

  // want takes all sources by their names, and asks for those that are new or due. A false one is left out.
  want(sources) {
    for (const name of this.#entries.keys()) if (!sources[name]) this.#entries.delete(name);
    for (const [name, source] of Object.entries(sources).filter(([, source]) => source)) {
      const key = `${source.path}?${source.key ?? parameters(source.query)}`;
      if (this.#entries.get(name)?.key !== key) this.#entries.set(name, { key, due: 0, answer: source.keep ? this.answer(name) : undefined });
      const entry = Object.assign(this.#entries.get(name), { source });
      if (!entry.asked && entry.due <= performance.now() && !(entry.answer && document.hidden)) this.#ask(name, entry);
    }
  }

  async #ask(name, entry) {
    const { path, query, every = 2000 } = entry.source;
    entry.asked = performance.now();
    const answer = await request(`v1/${path}`, typeof query === "function" ? query() : query);
    const took = performance.now() - entry.asked;
    // A large cluster or a slow controller is asked less often, and a failed request is tried again soon.
    const slowed = path === "health" ? 0 : Math.min(15000, 5 * took);
    entry.due = performance.now() + Math.max(answer.error ? 2000 : every, slowed);
    entry.asked = 0;
    // What was known stays on the page through an outage, but not once it is refused or gone.
    const stays = entry.answered && !denied(answer) && !missing(answer);
    entry.answer = { value: stays ? entry.answer.value : undefined, took, ...answer };
    entry.answered = true;
    if (this.#entries.get(name) === entry) this.onAnswer(name, answer);
  }
}
