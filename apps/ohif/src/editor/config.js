// OHIF's configuration, with our extension and mode as plain objects, so there is no build step.

import { editorUrl } from '../common/api.js';
import { fill, h } from '../common/dom.js';
import { openScan } from './autosave.js';
import { orientationPanel, toolsPanel } from './panels.js';
import { Session } from './session.js';
import { middleSlice, Viewport } from './viewport.js';

const BASE = '/ohif/';
const STACK = '@ohif/extension-default.sopClassHandlerModule.stack';

// The server drafts the scan while the browser is still loading OHIF.
const opening = openScan(new URLSearchParams(location.search).get('scan'));
opening.catch(error => {
  if (error.status === 401) return location.assign(BASE);
  const message = h('p', { className: 'bi-note', role: 'alert' }, error.message);
  document.body.className = 'bi bi-page';
  fill(document.body, h('main', { className: 'bi-stack' }, message, h('a', { href: BASE }, 'Back to the worklist')));
});

const panels = { tools: h('div', { className: 'bi bi-panel' }), orientation: h('div', { className: 'bi bi-panel' }) };
let React;

const panel = (name, label) => {
  const mount = element => element?.replaceChildren(panels[name]);
  const component = () => React.createElement('div', { ref: mount, style: { display: 'contents' } });
  return { name, label, iconName: 'tab-segmentation', component };
};

// OHIF goes to a protocol's slice some time after it shows a scan, so that must be the one we open on.
const initialImageOptions = {};
const protocol = {
  id: 'biatrial',
  displaySetSelectors: { scan: { seriesMatchingRules: [] } },
  stages: [
    {
      viewportStructure: { layoutType: 'grid', properties: { rows: 1, columns: 1 } },
      viewports: [{ viewportOptions: { viewportId: 'default', toolGroupId: 'default', initialImageOptions }, displaySets: [{ id: 'scan' }] }],
    },
  ],
};

const extension = {
  id: 'biatrial',
  getHangingProtocolModule: () => [{ name: protocol.id, protocol }],
  getPanelModule: () => [panel('tools', 'Correct'), panel('orientation', 'Orientation')],
};

const mode = {
  id: 'biatrial-mode',
  routeName: 'label',
  displayName: 'biatrial',
  isValidMode: () => ({ valid: true }),
  extensions: { '@ohif/extension-default': '*', '@ohif/extension-cornerstone': '*' },
  hangingProtocol: protocol.id,
  sopClassHandlers: [STACK],
  modeCustomizations: { 'ohif.hotkeyBindings': { $set: [] } },
  routes: [
    {
      path: 'label',
      layoutTemplate: () => ({
        id: '@ohif/extension-default.layoutTemplateModule.viewerLayout',
        props: {
          leftPanels: ['biatrial.panelModule.orientation'],
          rightPanels: ['biatrial.panelModule.tools'],
          viewports: [{ namespace: '@ohif/extension-cornerstone.viewportModule.cornerstone', displaySetsToDisplay: [STACK] }],
        },
      }),
    },
  ],
  onModeEnter(managers) {
    const session = new Session(new Viewport(managers));
    fill(panels.tools, toolsPanel(session));
    fill(panels.orientation, orientationPanel(session));
    for (const name of ['undo', 'redo']) {
      managers.commandsManager.registerCommand('CORNERSTONE', name, session[name]); // the header's buttons
    }
    session.start(opening);
  },
};

// The header is drawn before the panels, and this hook of it hands out the viewer's own React.
function logo(viewerReact) {
  React = viewerReact;
  const link = (text, className) => React.createElement('a', { href: BASE, className }, text);
  return React.createElement('span', { className: 'bi bi-row', style: { gap: 20 } }, link('biatrial', 'bi-brand'), link('Worklist'));
}

const dicomweb = `${location.origin}/dicomweb`;
const config = {
  routerBasename: BASE,
  extensions: [extension],
  modes: [mode],
  showStudyList: false,
  showPatientInfo: 'disabled',
  investigationalUseDialog: { option: 'never' },
  maxNumberOfWebWorkers: 1,
  whiteLabeling: { createLogoComponentFn: logo },
  defaultDataSourceName: 'studies',
  dataSources: [
    {
      namespace: '@ohif/extension-default.dataSourcesModule.dicomweb',
      sourceName: 'studies',
      configuration: { qidoRoot: dicomweb, wadoRoot: dicomweb, imageRendering: 'wadors', enableStudyLazyLoad: true },
    },
  ],
};

window.PUBLIC_URL = BASE;
window.config = async () => {
  // OHIF takes its first study from the address.
  const scan = await opening.catch(() => new Promise(() => {}));
  history.replaceState(null, '', `${editorUrl(scan.id)}&StudyInstanceUIDs=${scan.study}`);
  initialImageOptions.index = scan.shape[2] - 1 - middleSlice(scan); // it counts from the head
  return config;
};
