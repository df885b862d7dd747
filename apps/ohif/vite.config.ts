import { defineConfig } from 'vite';

export default defineConfig({
  root: 'src',
  base: '/ohif/',
  build: {
    outDir: '../../../lib/biatrial/server/viewer/static/mode',
    emptyOutDir: true,
    target: 'esnext',
    sourcemap: true,
    modulePreload: { polyfill: false },
    rolldownOptions: { input: ['src/index.html', 'src/editor.html'] },
  },
});
