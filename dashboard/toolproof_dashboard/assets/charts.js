// Dragging on a chart, or clicking it, changes the URL, so that every chart follows.
window.dash_clientside = window.dash_clientside || {};

(() => {
  // Other charts' events, such as their first sizing, can come in the same call.
  const happened = (key) =>
    window.dash_clientside.callback_context.triggered.find(({ value }) => value?.[key])?.value;

  window.dash_clientside.charts = {
    zoom() {
      const change = happened("xaxis.range[0]");
      if (!change?.["xaxis.range[1]"]) return;
      // Plotly knows no zones: its axes hold the wall-clock time of the zone that is shown.
      const from = window.toolproof.instant(change["xaxis.range[0]"], Math.floor);
      const to = window.toolproof.instant(change["xaxis.range[1]"], Math.ceil);
      window.toolproof.go(window.toolproof.withParams({ from, to, cursor: null }));
    },
    open() {
      const link = happened("points")?.points[0]?.customdata?.[0];
      if (link) window.toolproof.go(link);
    },
  };
})();
