// The pages around the editor: the worklist, the team's progress and the model versions.

import { call } from '../common/api.js';
import { button, fill, h } from '../common/dom.js';
import { trainingControls } from '../common/training.js';
import { modelsPage } from './models.js';
import { progressPage } from './progress.js';
import { worklistPage } from './worklist.js';

const PAGES = { Worklist: worklistPage, Progress: progressPage, Models: modelsPage };
const message = h('p', { className: 'bi-note', role: 'alert', hidden: true });

function tell(text) {
  message.hidden = !text;
  fill(message, text);
}

function loginForm() {
  const field = (text, properties) =>
    h('label', { className: 'bi-stack' }, text, h('input', { required: true, ...properties }));
  const form = h(
    'form',
    { className: 'bi-stack bi-login' },
    h('p', { className: 'bi-brand' }, 'biatrial'),
    field('Name', { name: 'username', autocomplete: 'username', autofocus: true }),
    field('Password', { name: 'password', type: 'password', autocomplete: 'current-password' }),
    h('button', { className: 'bi-primary' }, 'Log in'),
    message
  );
  form.onsubmit = async event => {
    event.preventDefault();
    await call('POST', '/auth/token', {}, new URLSearchParams(new FormData(form)));
    location.reload();
  };
  return form;
}

function frame(user) {
  const content = h('div', { className: 'bi-stack' });
  const links = Object.keys(PAGES).map(name => h('a', { href: `#${name}` }, name));
  const logOut = () => call('DELETE', '/auth/token').then(() => location.reload());

  async function route() {
    const current = links.find(link => link.hash === location.hash) ?? links[0];
    for (const link of links) link.ariaCurrent = link === current ? 'page' : null;
    tell('');
    const isAdmin = !user || user.role === 'admin';
    fill(content, await PAGES[current.text]({ tell, isAdmin, reload: route }));
  }

  addEventListener('hashchange', route);
  route();
  return [
    h(
      'header',
      { className: 'bi-row' },
      h('span', { className: 'bi-brand' }, 'biatrial'),
      links,
      h('span', { className: 'bi-grow' }),
      user && [user.name, button('Log out', logOut)]
    ),
    h('main', { className: 'bi-stack' }, trainingControls(), message, content),
  ];
}

addEventListener('unhandledrejection', event => {
  event.preventDefault();
  tell(event.reason.message);
});
const { enabled, user } = await call('GET', '/auth/');
fill(document.body, enabled && !user ? loginForm() : frame(user));
