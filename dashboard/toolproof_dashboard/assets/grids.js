// The cells of the grids, and stepping through a task's calls.
window.toolproof = window.toolproof || {};

(() => {
  const h = React.createElement;
  const app = window.toolproof;
  const span = (className, ...children) => h("span", { className }, ...children);
  const outcome = (row, text) =>
    h("span", { className: `outcome ${row.state}`, title: row.label }, text);

  window.dashAgGridComponentFunctions = {
    Outcome: ({ data }) => outcome(data, data.label),
    // The column's `link` parameter names the field that holds the address.
    Link: ({ value, data, link }) =>
      data[link] ? h("a", { href: data[link], tabIndex: -1 }, value) : value,
    Step: ({ data }) =>
      h(
        "span",
        { className: "step", style: { paddingLeft: data.indent * 14 } },
        outcome(data, span("unseen", data.label)),
        span("name", data.tool),
        data.attempt && span("attempt", data.attempt),
        data.flagged && h("span", { className: "flag", title: "Has findings" }, "!"),
      ),
    Chains: ({ value }) =>
      value.map((part, lane) => h("span", { key: lane, className: `lane ${part}` })),
    Waterfall: ({ data }) =>
      span(
        "track",
        h("span", {
          className: `span ${data.state}`,
          style: { "--left": data.left, "--width": data.width },
        }),
      ),
  };

  const waterfall = () =>
    document.getElementById("waterfall") && window.dash_ag_grid.getApi("waterfall");
  const shownCall = () => document.querySelector("[data-shown-call]")?.dataset.shownCall;

  function highlight(grid, node, position) {
    node.setSelected(true, true);
    grid.ensureNodeVisible(node, position);
  }

  // Shows another call of this task, without drawing the waterfall again.
  let settling;
  app.select = (callId) => {
    const grid = waterfall();
    const node = grid?.getRowNode(callId);
    if (!node) return false;
    highlight(grid, node);
    // A held key steps faster than calls can be fetched, or than Safari lets the URL change.
    clearTimeout(settling);
    settling = setTimeout(() => {
      if (location.pathname !== "/task") return;
      history.replaceState(null, "", app.withParams({ call_id: callId }));
      app.ask("call");
    }, 50);
    return true;
  };

  app.step = (by, wanted) => {
    const grid = waterfall();
    if (!grid) return;
    const count = grid.getDisplayedRowCount();
    const from = grid.getSelectedNodes()[0]?.rowIndex ?? -1;
    for (let distance = 1; distance <= (wanted ? count : 1); distance += 1) {
      const index = from + by * distance;
      const node = grid.getDisplayedRowAtIndex(wanted ? index % count : index);
      if (node && (!wanted || wanted(node.data))) return app.select(node.id);
    }
  };

  app.reveal = async () => {
    if (!document.querySelector(".replay")) return;
    const grid = await window.dash_ag_grid.getApiAsync("waterfall");
    const node = grid.getRowNode(shownCall());
    if (!node) return;
    highlight(grid, node, "middle");
    history.replaceState(history.state, "", app.withParams({ call_id: node.id }));
  };

  // A refresh that was under way during a step brings back the call before the step.
  app.catchUp = () => {
    const selected = waterfall()?.getSelectedNodes()[0]?.id;
    if (selected !== undefined && selected !== shownCall()) app.select(selected);
  };

  const STEPS = { ArrowUp: -1, ArrowLeft: -1, k: -1, ArrowDown: 1, ArrowRight: 1, j: 1 };

  document.addEventListener("keydown", (event) => {
    if (event.metaKey || event.ctrlKey || event.altKey || app.typing(event.target)) return;
    if (!document.querySelector(".replay")) return;
    // Inside the call's own pane, up and down scroll it.
    if (/Up|Down/.test(event.key) && event.target.closest?.("#call")) return;
    if (event.key === "f") app.step(1, (row) => row.outcome === "failure");
    if (!(event.key in STEPS)) return;
    event.preventDefault();
    app.step(STEPS[event.key]);
  });

  window.dashAgGridFunctions = {
    ready: () => app.reveal(),
    select: ({ node }) => app.select(node.id),
    // A click on a row, or Enter on one of its cells, opens the call unless the cell has a link.
    open({ event, data }) {
      if (event.type === "keydown" && event.key !== "Enter") return;
      if (event.target.closest("a") || !getSelection().isCollapsed) return;
      const link = event.type === "keydown" && event.target.querySelector("a");
      app.go(link ? link.getAttribute("href") : data.link);
    },
  };
})();
