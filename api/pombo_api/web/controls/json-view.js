// JSON text, either easy to read or exactly as it was written. Neither way changes a number.

import { indent, withoutEscapes } from "../base/json.js";
import { html, useMemo, useState } from "../base/preact.js";
import { CopyButton } from "./buttons.js";

const MAX_COLOURED_PIECES = 20_000;
const PREVIEW_CHARACTERS = 200;

function readable(text) {
  const pieces = indent(withoutEscapes(text));
  if (pieces.length > MAX_COLOURED_PIECES) return pieces.map((piece) => piece.text).join("");
  return pieces.map(({ text, kind }) => (kind ? html`<span class=${kind}>${text}</span>` : text));
}

export function JsonView({ text, what }) {
  const [exact, setExact] = useState(false);
  const content = useMemo(() => (exact ? text : readable(text)), [text, exact]);
  return html`
    <div class="json">
      <div class="tools">
        <div class="segments" role="group" aria-label="View of ${what}">
          <button type="button" aria-pressed=${!exact} onClick=${() => setExact(false)}>Readable</button>
          <button type="button" aria-pressed=${exact} onClick=${() => setExact(true)}>Exact</button>
        </div>
        <${CopyButton} text=${text} what=${what} />
      </div>
      <pre tabindex="0">${content}</pre>
    </div>`;
}

export function JsonPreview({ text }) {
  const start = useMemo(() => withoutEscapes(text), [text]);
  const cut = start.length > PREVIEW_CHARACTERS;
  return html`<code class="preview">${cut ? `${start.slice(0, PREVIEW_CHARACTERS)}…` : start}</code>`;
}
