// <scorewire-feedback type="..." token="...">: a form for one feedback, drawn from its schema.
// Nodes and style sheets are built as objects, never from markup, so that it runs under a strict
// content security policy and people's text stays text.
(() => {
  "use strict";
  if (customElements.get("scorewire-feedback")) return;

  const script = document.currentScript ?? document.querySelector('script[src*="v1/widget.js"]');
  const TIMEOUT_MS = 15000;
  const LONGEST_PAUSE_MS = 30000;
  const LONGEST_SCALE = 11;
  const THUMB = "M7 11v9H3.5v-9zM7 11l4-7.5c1.8 0 2.8 1.3 2.4 3L12.8 9.5h5.7" +
    "c1.4 0 2.3 1.2 2 2.5l-1.4 6.2c-.3 1.1-1.1 1.8-2.2 1.8H7";
  const STAR = "M12 3l2.75 5.8 6.25.8-4.6 4.4 1.2 6.3L12 17.2l-5.6 3.1 1.2-6.3L3 9.6l6.25-.8z";

  // Colours derive from the page's text colour, which suits light and dark pages alike.
  const styles = new CSSStyleSheet();
  styles.replaceSync(`
    :host { display: block; font-size: var(--scorewire-font-size, .875rem); line-height: 1.4;
      --_accent: var(--scorewire-accent, #5b5bd6); --_radius: var(--scorewire-radius, .5em);
      --_line: var(--scorewire-border, color-mix(in srgb, currentColor 28%, transparent));
      --_muted: color-mix(in srgb, currentColor 75%, transparent) }
    :host([hidden]), [hidden] { display: none !important }
    * { box-sizing: border-box; min-width: 0; overflow-wrap: anywhere }
    .fields, .field, .options, .footer { display: flex; flex-wrap: wrap; align-items: center }
    .fields { gap: .6em 1.6em }
    .field { gap: .3em .7em }
    .options { gap: .35em }
    .wide, :host([open]) .field { flex-basis: 100% }
    .wide > .name, .hint, :host([open]) .name { flex-basis: 100% }
    .field > .fields { padding-inline-start: .8em; border-inline-start: 2px solid var(--_line) }
    .name { font-weight: 600 }
    .hint, .status { color: var(--_muted) }
    button, input, textarea { font: inherit; color: inherit; background: none;
      border: 1px solid var(--_line); border-radius: var(--_radius) }
    input, textarea { padding: .5em .7em }
    input { width: 9em }
    textarea { width: 100%; resize: vertical }
    button { display: inline-flex; align-items: center; justify-content: center; gap: .45em;
      min-width: 2.4em; min-height: 2.4em; padding: .2em .65em; cursor: pointer }
    button:hover { background: color-mix(in srgb, currentColor 9%, transparent) }
    button[aria-pressed=true] { background: var(--_accent); border-color: var(--_accent);
      color: var(--scorewire-on-accent, #fff) }
    :focus-visible { outline: 2px solid var(--_accent); outline-offset: 2px }
    svg { flex: none; width: 1.3em; height: 1.3em; fill: none; stroke: currentColor;
      stroke-width: 1.6; stroke-linejoin: round }
    .down svg { rotate: 180deg }
    .options:has(.star) { gap: 0 }
    button.star { flex-direction: column; gap: 0; min-width: 2.1em; padding: 0; border: 0;
      background: none; color: var(--_muted) }
    .star svg { width: 1.7em; height: 1.7em }
    .star:hover svg { scale: 1.15 }
    .star.lit svg { color: var(--scorewire-star, #d97706); fill: currentColor }
    kbd { display: none; font: .8em ui-monospace, monospace }
    :host([keys]) kbd { display: inline; opacity: .45 }
    :host([keys]) .current kbd { opacity: 1 }
    :host([keys]) .current > .name::before { content: "▸ " / ""; color: var(--_accent) }
    .footer { gap: .4em .7em; margin-top: .5em; min-height: 1.4em }
    .failed { color: var(--scorewire-error, color-mix(in srgb, #f03e3e 70%, currentColor)) }
    @media (pointer: coarse) {
      button, button.star { min-width: 44px; min-height: 44px }
      input, textarea { font-size: max(1em, 16px) } }
    @media (forced-colors: active) { button[aria-pressed=true] { border: 3px solid Highlight } }
  `);

  function element(tag, attributes = {}, ...children) {
    const made = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.append(...children);
    return made;
  }

  function icon(outline) {
    const [svg, path] = ["svg", "path"].map((tag) =>
      document.createElementNS("http://www.w3.org/2000/svg", tag));
    svg.setAttribute("viewBox", "0 0 24 24");
    svg.setAttribute("aria-hidden", "true");
    path.setAttribute("d", outline);
    svg.append(path);
    return svg;
  }

  // Never rejects. The status is 0 if no JSON reply came, as from a proxy's login page.
  async function call(url, options) {
    try {
      const signal = AbortSignal.timeout(TIMEOUT_MS);
      const reply = await fetch(url, { credentials: "omit", signal, ...options });
      return { status: reply.status, data: reply.status === 204 ? null : await reply.json() };
    } catch {
      return { status: 0 };
    }
  }

  function causeOf({ status, data }) {
    if (status === 401 || status === 403) return "This page is out of date. Reload it.";
    if (status === 413) return "The text is too long.";
    if (status === 422) return data.detail;
    if (status === 429) return "Too many changes. Wait a minute.";
    return "The server cannot be reached.";
  }

  // One request for each server, however many widgets the page has.
  const documents = new Map();
  async function openApiOf(server) {
    if (!documents.has(server)) documents.set(server, call(`${server}/openapi.json`));
    const reply = await documents.get(server);
    if (reply.status !== 200) documents.delete(server);
    return reply;
  }

  // The kinds of value that a schema allows, with references and unions resolved.
  function kindsOf(schema, api) {
    if (schema.$ref) return kindsOf(api.components.schemas[schema.$ref.split("/").pop()], api);
    const { anyOf, oneOf, ...shared } = schema;
    return (anyOf ?? oneOf)?.flatMap((kind) => kindsOf({ ...shared, ...kind }, api)) ?? [schema];
  }

  // Every value of a kind, or null if they are too many for buttons.
  function valuesOf(kind) {
    if (kind.enum || "const" in kind) return (kind.enum ?? [kind.const]).filter((v) => v !== null);
    if (kind.type === "boolean") return [true, false];
    const step = kind.multipleOf ?? 1;
    const first = Math.ceil((kind.minimum ?? kind.exclusiveMinimum + 1) / step);
    const length = Math.floor((kind.maximum ?? kind.exclusiveMaximum - 1) / step) - first + 1;
    if (kind.type !== "integer" || !(length <= LONGEST_SCALE)) return null;
    return Array.from({ length }, (_, n) => (first + n) * step);
  }

  function choicesOf(kinds) {
    const values = kinds.map(valuesOf);
    return values.length && values.every(Boolean) ? values.flat() : null;
  }

  // A choice that is a digit has that key, and 10 has 0. Words take the keys left over, in order.
  // Any other number has none, since a key must never give another number than it shows.
  function keysFor(choices) {
    const labels = choices.map(String);
    const own = labels.map((label) =>
      /^\d$/.test(label) ? label : label === "10" && !labels.includes("0") ? "0" : undefined);
    const spare = [..."1234567890"].filter((key) => !own.includes(key));
    return labels.map((label, n) => own[n] ?? (Number.isNaN(+label) ? spare.shift() : undefined));
  }

  // Each control has a `node` and a `value`, which is undefined until the person answers.
  class Buttons {
    #chosen = [];

    constructor(choices, { stars, multiple }, onPress) {
      Object.assign(this, { choices, stars, multiple });
      this.keys = keysFor(choices);
      this.buttons = choices.map((value, n) => {
        const button = element("button", { type: "button", part: "button" });
        if (stars) {
          button.append(icon(STAR));
          button.className = "star";
          button.ariaLabel = `${value} of ${choices.length}`;
        } else if (typeof value === "boolean") {
          button.append(icon(THUMB));
          button.className = value ? "up" : "down";
          button.ariaLabel = button.title = value ? "Yes" : "No";
        } else button.append(String(value).replaceAll("_", " "));
        if (this.keys[n] && (stars || this.keys[n] !== String(value))) {
          button.append(element("kbd", { "aria-hidden": "true" }, this.keys[n]));
        }
        button.addEventListener("click", () => onPress(this, value));
        return button;
      });
      this.node = element("div", { class: "options" }, ...this.buttons);
    }

    get value() {
      if (!this.#chosen.length) return undefined;
      return this.multiple ? this.choices.filter((value) => this.has(value)) : this.#chosen[0];
    }

    set value(value) {
      this.#chosen = [value ?? []].flat();
      this.buttons.forEach((button, n) => {
        button.ariaPressed = this.has(this.choices[n]);
        button.classList.toggle("lit", Boolean(this.stars) && this.choices[n] <= value);
      });
    }

    has(value) {
      return this.#chosen.includes(value);
    }

    toggle(value) {
      const others = this.multiple ? this.#chosen.filter((each) => each !== value) : [];
      this.value = this.has(value) ? others : [...others, value];
    }
  }

  // Text that does not parse is sent as it is, and the server says what is wrong with it.
  const parsed = (text) => {
    try {
      return JSON.parse(text);
    } catch {
      return text;
    }
  };
  const FORMATS = {
    text: { read: String, write: String },
    number: { read: (text) => (Number.isFinite(+text) ? +text : text), write: String },
    lines: { read: (text) => text.split("\n").filter(Boolean), write: (list) => list.join("\n") },
    json: { read: parsed, write: JSON.stringify },
  };

  class Box {
    constructor(kinds, api) {
      const number = kinds.find(({ type }) => type === "number" || type === "integer");
      const isText = (some) => some.every(({ type }) => type === "string");
      const isLines = kinds.every(({ items }) => items && isText(kindsOf(items, api)));
      const [format, placeholder] =
        number ? ["number", "maximum" in number ? `${number.minimum ?? "up"} to ${number.maximum}` : ""]
        : isText(kinds) ? ["text", kinds[0]?.format ?? ""]
        : isLines ? ["lines", "One on each line"] : ["json", "JSON"];
      this.format = FORMATS[format];
      this.node = element(number ? "input" : "textarea", { part: "text", dir: "auto", placeholder });
    }

    get value() {
      return this.node.value.trim() ? this.format.read(this.node.value) : undefined;
    }

    set value(value) {
      this.node.value = value === undefined || value === null ? "" : this.format.write(value);
    }
  }

  // A model's fields. A nested model is a control too.
  class Fields {
    constructor(model, api, onPress, outer = []) {
      this.fields = Object.entries(model.properties ?? {}).map(([name, schema]) => {
        const all = kindsOf(schema, api);
        const kinds = all.filter(({ type }) => type !== "null");
        const control = controlFor(kinds, api, onPress, [...outer, model.properties]);
        const title = schema.title ?? name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
        const label = element("span", { class: "name", part: "label" }, title);
        const row = element("div", { class: "field", role: "group", "aria-label": title }, label);
        if (schema.description) row.append(element("span", { class: "hint" }, schema.description));
        row.append(control.node);
        row.classList.toggle("wide", !control.choices && control.node.localName !== "input");
        if (control instanceof Box) control.node.ariaLabel = title;
        // What to send while there is no answer. Undefined leaves the field out.
        const blank = kinds.length < all.length ? null : control.multiple ? [] : undefined;
        const needed = Boolean(model.required?.includes(name)) && blank === undefined;
        return { name, title, control, row, blank, needed };
      });
      this.node = element("div", { class: "fields" }, ...this.fields.map(({ row }) => row));
    }

    get value() {
      if (this.fields.every(({ control }) => control.value === undefined)) return undefined;
      return Object.fromEntries(this.fields.map((f) => [f.name, f.control.value ?? f.blank]));
    }

    set value(value) {
      for (const { name, control } of this.fields) control.value = value?.[name];
    }

    get leaves() {
      return this.fields.flatMap((field) => field.control.leaves ?? [field]);
    }

    get missing() {
      return this.fields.flatMap(({ control, needed, title }) =>
        control.value !== undefined ? (control.missing ?? []) : needed ? [title] : []);
    }
  }

  function controlFor(kinds, api, onPress, outer) {
    const only = kinds.length === 1 ? kinds[0] : {};
    const choices = choicesOf(only.items ? kindsOf(only.items, api) : kinds);
    if (choices) {
      const stars = only.type === "integer" && !only.enum && choices.join() === "1,2,3,4,5";
      return new Buttons(choices, { stars, multiple: Boolean(only.items) }, onPress);
    }
    const isNested = only.properties && !outer.includes(only.properties);
    return isNested ? new Fields(only, api, onPress, outer) : new Box(kinds, api);
  }

  // One person's feedback on one target. Writes go one at a time, so the last click wins.
  class Form {
    #fields;
    #stored; // The body that the server holds: null if none, undefined after a failed write.
    #wanted = null;
    #writes = Promise.resolve();
    #failed = false;
    #loading = false;
    #attempts = 0;
    #timer;
    #cursor = 0; // The question that a number key answers.
    #status = element("span", { class: "status", part: "status", role: "status" });
    #send = element("button", { type: "button", part: "button", hidden: "" });

    constructor(host, server, type, token) {
      Object.assign(this, { host, server, type, token });
      this.path = `/v1/feedback/${encodeURIComponent(type)}`;
      this.node = element("div", {}, element("div", { class: "footer" }, this.#send, this.#status));
      this.#send.addEventListener("click", () => (this.#failed ? this.retry() : this.#change()));
      this.ready = this.#load();
    }

    #call(method, options) {
      const headers = { Authorization: `Bearer ${this.token}`, "Content-Type": "application/json" };
      return call(this.server + this.path, { method, headers, ...options });
    }

    // Nothing is drawn without the earlier feedback, or a click could overwrite its comment.
    async #load() {
      this.#loading = true;
      const [api, earlier] = await Promise.all([
        openApiOf(this.server),
        this.#call("GET", { cache: "no-store" }),
      ]);
      this.#loading = false;
      if (api.status !== 200) return this.#fail("Feedback is unavailable.", api);
      const path = Object.keys(api.data.paths).find((each) =>
        decodeURIComponent(each) === `/v1/feedback/${this.type}`);
      if (!path) return this.#say(`The server has no feedback type “${this.type}”.`, true);
      // A 422 is feedback that no longer fits its type, which a new vote may replace.
      if (![200, 404, 422].includes(earlier.status)) {
        return this.#fail("Feedback is unavailable.", earlier);
      }
      const { schema } = api.data.paths[path].put.requestBody.content["application/json"];
      const [model] = kindsOf(schema, api.data);
      this.#fields = new Fields(model, api.data, (control, value) => this.#click(control, value));
      this.#fields.value = earlier.status === 200 ? earlier.data : undefined;
      this.#stored = this.#wanted = earlier.status === 200 ? this.#body() : null;
      this.#fields.node.addEventListener("input", () => this.#failed || this.#say(""));
      this.#fields.node.addEventListener("change", () => this.#change());
      this.node.prepend(this.#fields.node);
      this.#say("");
    }

    get #choices() {
      return this.#fields.leaves.filter(({ control }) => control.choices);
    }

    #body() {
      const { value, missing } = this.#fields;
      return value === undefined || missing.length ? null : JSON.stringify(value);
    }

    #click(control, value) {
      // After "Not saved", a click on the same choice means "try again", not "withdraw".
      if (this.#failed && control.has(value) && !control.multiple) return this.#change();
      control.toggle(value);
      if (control.value !== undefined) return this.#change();
      // Undoing a required choice withdraws, and so does undoing the last one. Text stays typed.
      const chosen = this.#choices.filter((field) => field.control.value !== undefined);
      const needed = this.#fields.leaves.filter((field) => field.needed);
      const isWithdrawal = needed.length
        ? needed.some((field) => field.control === control) && this.#body() === null
        : !chosen.length;
      if (!isWithdrawal) return this.#change();
      if (!chosen.some((field) => field.needed)) {
        for (const field of chosen) field.control.value = undefined;
      }
      return this.#want(null);
    }

    #change() {
      return this.#lacks ? this.#say(this.#lacks) : this.#want(this.#body());
    }

    get #lacks() {
      const { value, missing } = this.#fields;
      return value && missing.length ? `To save, answer: ${missing.join(", ")}.` : "";
    }

    #want(body) {
      this.#wanted = body;
      this.#say(body === this.#stored ? "" : "Saving…");
      this.#attempts = 0;
      return this.#queueWrite();
    }

    #queueWrite() {
      return (this.#writes = this.#writes.then(() => this.#write()));
    }

    async #write() {
      const body = this.#wanted;
      const isChange = body !== this.#stored;
      if (isChange) {
        // `keepalive` lets a last vote arrive though the page closes. Browsers cap such bodies.
        const keepalive = (body?.length ?? 0) < 4000;
        const reply = await this.#call(body ? "PUT" : "DELETE", { body, keepalive });
        const isDone = (body ? [200] : [204, 404]).includes(reply.status);
        this.#stored = isDone ? body : undefined;
        if (!isDone) return this.#fail(body ? "Not saved." : "Not withdrawn.", reply);
        const detail = { feedback: body ? reply.data : null };
        const event = new CustomEvent("scorewire-change", { detail, bubbles: true, composed: true });
        if (this.node.isConnected) this.host.dispatchEvent(event);
      }
      if (body !== this.#wanted) return;
      if (body) this.#say(this.#lacks || "Saved.");
      else this.#say(`${isChange ? "Withdrawn." : ""} ${this.#lacks}`.trim());
    }

    #fail(what, reply) {
      this.#say(`${what} ${causeOf(reply)}`, true);
      if (reply.status && reply.status !== 429 && reply.status < 500) return;
      // Such a fault passes by itself, so the request is repeated, ever less often.
      const pause = Math.min(1000 * 2 ** this.#attempts++, LONGEST_PAUSE_MS);
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => {
        if (!this.#failed || !this.node.isConnected) return;
        if (this.#fields) this.#queueWrite();
        else this.retry();
      }, pause);
    }

    #say(message, failed = false) {
      this.#failed = failed;
      // A screen reader would read out the same message again after each failed attempt.
      if (this.#status.textContent !== message) this.#status.textContent = message;
      this.#status.classList.toggle("failed", failed);
      this.#send.textContent = failed ? "Try again" : "Send";
      let hasBox = false;
      if (this.#fields) {
        // Optional boxes wait for a first answer, which keeps a long chat tidy.
        const isOpen = this.host.hasAttribute("open") || !this.#choices.length || this.#fields.value;
        for (const { control, row, needed } of this.#fields.leaves) {
          row.hidden = !(isOpen || needed || control.choices);
          hasBox ||= !(row.hidden || control.choices);
        }
        this.#choices.forEach(({ row }, n) => row.classList.toggle("current", n === this.#cursor));
      }
      this.#send.hidden = !(failed || hasBox);
    }

    retry() {
      if (!this.#failed || this.#loading) return;
      if (!this.#fields) this.ready = this.#load();
      else if (this.#wanted === null) this.#want(null);
      else this.#change();
    }

    async settled() {
      await this.ready;
      this.retry();
      await this.#writes;
      return !(this.#fields && this.#failed);
    }

    async press(key) {
      const choices = this.#fields ? this.#choices : [];
      const control = choices[this.#cursor]?.control;
      const value = control?.choices[control.keys.indexOf(key)];
      if (value === undefined) return false;
      if (control.multiple || !control.has(value)) control.toggle(value);
      if (!control.multiple) this.#cursor = (this.#cursor + 1) % choices.length;
      const wasLast = !control.multiple && this.#cursor === 0;
      await this.#change();
      return wasLast && !this.#failed && !this.#lacks;
    }
  }

  // Equal for two tokens that name the same feedback, as a renewed token does.
  function subjectOf(token) {
    try {
      const claims = JSON.parse(atob(token.split(".")[1].replace(/-/g, "+").replace(/_/g, "/")));
      return ["aud", "sub", "trace_id", "span_id", "session_id", "key"].map((name) => claims[name]);
    } catch {
      return token;
    }
  }

  class ScorewireFeedback extends HTMLElement {
    static observedAttributes = ["type", "token", "server"];
    #form;
    #identity;

    constructor() {
      super();
      this.attachShadow({ mode: "open" }).adoptedStyleSheets = [styles];
    }

    connectedCallback() {
      this.#update();
    }

    attributeChangedCallback() {
      queueMicrotask(() => this.isConnected && this.#update());
    }

    #update() {
      const [type, token, named] = ["type", "token", "server"].map((name) => this.getAttribute(name));
      const server = (named ?? (script ? new URL("..", script.src).href : "")).replace(/\/$/, "");
      const identity = JSON.stringify([server, type, token && subjectOf(token)]);
      if (identity !== this.#identity) {
        this.#identity = identity;
        this.#form = type && token ? new Form(this, server, type, token) : undefined;
        this.shadowRoot.replaceChildren(this.#form?.node ?? "");
      } else if (this.#form && this.#form.token !== token) {
        this.#form.token = token;
        this.#form.retry();
      }
    }

    // For the labelling page: resolves to false if a change could not be saved.
    async settled() {
      return (await this.#form?.settled()) ?? true;
    }

    // For the labelling page: answers by a number key, and tells whether that finished the form.
    async press(key) {
      await this.#form?.ready;
      return (await this.#form?.press(key)) ?? false;
    }
  }

  customElements.define("scorewire-feedback", ScorewireFeedback);
})();
