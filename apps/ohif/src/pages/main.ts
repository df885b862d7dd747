// The pages around the editor: the worklist, the team's progress, the models, and the study.

import '../common/style.css';
import { call, editorUrl, messageOf, send } from '../common/api.ts';
import { button, type Child, fill, h, note, type Properties } from '../common/dom.ts';
import type { Following } from '../common/following.ts';
import type { Role, User } from '../common/schema';
import { trainingControls } from '../common/training.ts';
import { agreementPage } from './agreement.ts';
import { modelsPage } from './models.ts';
import type { Page } from './page.ts';
import { progressPage } from './progress.ts';
import { reviewPage } from './review.ts';
import { snapshotsPage } from './snapshots.ts';
import { worklistPage } from './worklist.ts';

const FOR_ALL = { Worklist: worklistPage, Progress: progressPage, Models: modelsPage };
const FOR_REVIEWERS = { ...FOR_ALL, Review: reviewPage, Agreement: agreementPage };
const PAGES: Record<Role, Record<string, Page>> = {
  annotator: FOR_ALL,
  reviewer: FOR_REVIEWERS,
  admin: { ...FOR_REVIEWERS, Snapshots: snapshotsPage },
};
const message = Object.assign(note(), { hidden: true });

function tell(text: string) {
  fill(message, text).hidden = !text;
}

const field = (text: string, properties: Properties<'input'>) =>
  h('label', { className: 'bi-stack' }, text, h('input', { required: true, ...properties }));
const password = (text: string, name: string, autocomplete: AutoFill) =>
  field(text, { name, type: 'password', autocomplete });

function form(method: string, path: string, then: () => void, ...children: Child[]) {
  const element = h('form', { className: 'bi-stack bi-login' }, children);
  element.onsubmit = async event => {
    event.preventDefault();
    await send(method, path, new URLSearchParams([...new FormData(element)] as string[][]));
    then();
  };
  return element;
}

function loginForm() {
  const wanted = new URLSearchParams(location.search).get('scan');
  return form(
    'POST',
    '/auth/token',
    () => (wanted ? location.replace(editorUrl(wanted)) : location.reload()),
    h('p', { className: 'bi-brand' }, 'biatrial'),
    field('Name', { name: 'username', autocomplete: 'username', autofocus: true }),
    password('Password', 'password', 'current-password'),
    h('button', { className: 'bi-primary' }, 'Log in'),
    message,
  );
}

function passwordForm({ name }: User, then: () => void) {
  return form(
    'PUT',
    '/auth/password',
    then,
    h('input', { type: 'hidden', name: 'username', value: name }),
    password('Present password', 'password', 'current-password'),
    password('New password', 'new_password', 'new-password'),
    h('button', { className: 'bi-primary' }, 'Change it'),
    button('Cancel', () => location.reload()),
  );
}

function frame(user: User | null) {
  const content = h('div', { className: 'bi-stack' });
  const role = user?.role ?? 'admin';
  const training = trainingControls();
  const links = Object.keys(PAGES[role]).map(name => h('a', { href: `#${name}` }, name));
  const logOut = () => call('DELETE /auth/token', {}).then(() => location.reload());
  let following: Following | undefined;

  function route() {
    const [hash, search] = location.hash.split('?');
    const current = links.find(link => link.hash === hash) ?? links[0];
    for (const link of links) link.ariaCurrent = link === current ? 'page' : null;
    tell('');
    following?.stop();
    const page = h('div', { className: 'bi-stack' });
    following = PAGES[role][current.text](page, {
      tell,
      isAdmin: role === 'admin',
      query: new URLSearchParams(search),
    });
    training.hidden = !(current.text in FOR_ALL);
    fill(content, following.trouble, page);
  }

  function changePassword(user: User) {
    const changed = () => {
      route();
      tell('Your password is changed.');
    };
    fill(content, passwordForm(user, changed));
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
      user && [user.name, button('Change password', () => changePassword(user)), button('Log out', logOut)],
    ),
    h('main', { className: 'bi-stack' }, training, message, content),
  ];
}

async function start() {
  fill(document.body, message);
  const { enabled, user } = await call('GET /auth/', {});
  fill(document.body, enabled && !user ? loginForm() : frame(user));
}

addEventListener('unhandledrejection', event => {
  event.preventDefault();
  tell(messageOf(event.reason));
});
void start();
