// What surrounds each screen: the header, a failure to load, and the request for a token.
import { Badge, Card, Note, html, useEffect } from './ui.js';
import { hasToken, saveToken } from './api.js';
import { time } from './format.js';

export function Frame({ name, state, actions, poll: { data, error }, at, children }) {
  useEffect(() => {
    document.title = [name, error ? 'no answer' : state, 'Freshet'].filter(Boolean).join(' · ');
  });
  const locked = error?.status === 401;
  return html`
    <header>
      <a class="brand" href="#/"><img src="assets/icon.svg" alt="All topologies" /><span>Freshet</span></a>
      ${name && html`<h1>${name}</h1>`}
      ${state && !error && html`<${Badge} word=${state} />`}
      <div class="actions">${!error && actions}</div>
    </header>
    <main>
      ${locked && html`<${TokenForm} />`}
      ${error && !locked && html`
        <div class="finding error" id="trouble" role="alert">
          <p class="what">${error.message}</p>
          ${data && html`<p>What follows is out of date${at && `: it is from ${time(at)}`}.</p>`}
        </div>`}
      ${!data && !error && html`<${Note}>Reading from Kafka…<//>`}
      ${data && !locked && html`<div class="stack ${error ? 'outdated' : ''}">${children}</div>`}
    </main>`;
}

function TokenForm() {
  function submit(event) {
    event.preventDefault();
    saveToken(event.target.elements.token.value.trim());
    location.reload();
  }
  return html`
    <${Card} title="This runner asks for its token">
      <form class="row" onSubmit=${submit}>
        <input id="token" name="token" type="password" aria-label="Token" pattern="\\s*[!-~]+\\s*" required autofocus />
        <button class="primary">Open</button>
      </form>
      <${Note}>${hasToken() && html`<b class="error">That token was refused. </b>`}It is the runner’s <code>--http-token</code>, and is kept until this tab closes.<//>
    <//>`;
}
