// Dragging on a chart, or clicking it, changes the URL, so that every chart follows.
window.dash_clientside = window.dash_clientside || {};

(() => {
  // Other charts' events, such as their first sizing, can come in the same call.
  const happened = (key) =>
    window.dash_clientside.callback_context.triggered.find(({ value }) => value?.[key])?.value;

  function zoom(change) {
    if (!change["xaxis.range[0]"] || !change["xaxis.range[1]"]) return;
    // Plotly knows no zones: its axes hold the wall-clock time of the zone that is shown.
    const from = window.toolproof.instant(change["xaxis.range[0]"], Math.floor);
    const to = window.toolproof.instant(change["xaxis.range[1]"], Math.ceil);
    window.toolproof.go(window.toolproof.withParams({ from, to, cursor: null }));
  }

  // Heard from Plotly itself: Dash's relayoutData loses a zoom that comes close to a resize.
  document.addEventListener("pointerdown", (event) => {
    const plot = event.target.closest?.(".js-plotly-plot");
    plot?.removeListener?.("plotly_relayout", zoom);
    plot?.on?.("plotly_relayout", zoom);
  }, true);

  window.dash_clientside.charts = {
    open() {
      const link = happened("points")?.points[0]?.customdata?.[0];
      if (link) window.toolproof.go(link);
    },
  };
})();
