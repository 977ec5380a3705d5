// Committed state: one key's, or all of it in pages.
import { Card, Note, Table, html, useState } from './ui.js';
import { call, topologyPath, usePoll } from './api.js';
import { bytes } from './format.js';

const limit = 20;

const text = (json, raw) => (raw ? `base64 ${raw}` : JSON.stringify(json));
const code = (content) => html`<pre class="tuple">${content}</pre>`;

function columns({ kind }) {
  return [
    ['Task', (e) => e.task],
    kind.includes(' keyed by ') && ['Key', (e) => code(text(e.key, e.keyBytes))],
    !kind.startsWith('value') && [kind.startsWith('map') ? 'Map key' : 'Position', (e) => code(text(e.subkey, e.subkeyBytes))],
    ['Value', (e) => code(e.tooLarge ? `${bytes(e.tooLarge)}, too large to show` : text(e.value))],
  ].filter(Boolean);
}

export function State({ view }) {
  const path = topologyPath(view.name);
  const listed = usePoll(() => call(`${path}/states`), 60000, [view.generation, view.components.length]);
  const [{ busy, query, page, error }, setState] = useState({});
  async function read(query) {
    setState({ busy: true });
    try {
      setState({ query, page: await call(`${path}/state`, query) });
    } catch (error) {
      setState({ error });
    }
  }
  function submit(event) {
    event.preventDefault();
    const { of, key } = event.target.elements, { component, name } = listed.data[of.selectedIndex];
    read({ component, state: name, limit, ...(key.value && { key: key.value }) });
  }
  const trouble = error ?? listed.error;
  return html`
    <${Card} id="state" title="State">
      ${listed.data?.length === 0 && html`<${Note}>No component keeps any.<//>`}
      ${listed.data?.length > 0 && html`
        <form class="row" onSubmit=${submit}>
          <select name="of" aria-label="State">${listed.data.map((s) => html`<option>${s.component}: ${s.name} (${s.kind})</option>`)}</select>
          <input name="key" aria-label="Key" placeholder="A key, or nothing for all" autocomplete="off" />
          <button disabled=${busy}>${busy ? 'Reading…' : 'Read'}</button>
        </form>`}
      ${trouble && html`<p class="error">${trouble.message}</p>`}
      ${page?.entries.length === 0 && html`<${Note}>${query.after ? 'There is no more.' : 'Nothing is stored.'}<//>`}
      ${page?.entries.length > 0 && html`<${Table} columns=${columns(page)} rows=${page.entries} />`}
      ${page?.next && html`<p><button id="next" onClick=${() => read({ ...query, after: page.next })}>Next page</button></p>`}
    <//>`;
}
