// The address chooses the screen: #/ for the cluster, #/TOPOLOGY, and #/TOPOLOGY/COMPONENT.
import { html, render, useEffect, useState } from './ui.js';
import { Cluster } from './cluster.js';
import { Topology } from './topology.js';

function App() {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => addEventListener('hashchange', () => setHash(location.hash)), []);
  const [, name, component] = hash.split('/');
  return name ? html`<${Topology} key=${name} name=${name} chosen=${component} />` : html`<${Cluster} />`;
}

render(html`<${App} />`, document.getElementById('app'));
