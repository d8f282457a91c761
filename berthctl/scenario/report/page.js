"use strict";
// The results' text reaches the page only through `make`, as text nodes, and through `plain`.

const COLOURS = ["#2f7be5", "#f08c2e", "#22a06b", "#d6517d", "#8b68d9", "#1fa8b8", "#b59a1b", "#8492a6"];
const TONES = {
  Succeeded: "good", Placed: "good", Chosen: "good", Met: "good",
  Pending: "warn", Paused: "warn", Refused: "warn", NoAnswer: "warn", NotReady: "warn",
  Failed: "bad", Unmet: "bad",
};
const EVENTS = { podScheduled: "Placed", podUnscheduled: "Pending", podEnded: "Ended", podRemoved: "Deleted" };
const PAGE_OF_PODS = 100;
const PAGE_OF_ROWS = 25;

const byId = (id) => document.getElementById(id);
const number = (n) => n.toLocaleString("en");
const score = (n) => String(Math.round(n * 100) / 100);
const sum = (counts) => Object.values(counts).reduce((total, n) => total + n, 0);
// A node or a target may be named "constructor".
const own = (map, key) => (map && Object.hasOwn(map, key) ? map[key] : undefined);
// Plotly reads tags and entities in its labels, and %{...} in templates.
const plain = (text) => text.replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const themed = (name) => getComputedStyle(document.body).getPropertyValue(name);

function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 0.9995) return `${Number((seconds * 1000).toPrecision(3))} ms`;
  if (seconds < 120) return `${Number(seconds.toPrecision(3))} s`;
  return seconds < 7200 ? `${score(seconds / 60)} min` : `${score(seconds / 3600)} h`;
}

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

const badge = (word) => make("span", { className: `badge ${TONES[word] ?? ""}` }, word);
const faint = (text) => make("p", { className: "faint" }, text);

// Builds rows only as they are asked for, since there may be thousands.
function table(heads, items, cells) {
  const body = make("tbody");
  const more = make("button", { className: "more", onclick: () => grow(10 * PAGE_OF_ROWS) });
  function grow(rows) {
    for (const item of items.slice(body.rows.length, body.rows.length + rows)) {
      const row = cells(item).map((cell) => make("td", {}, cell));
      row.at(-1).colSpan = 1 + heads.length - row.length;
      body.append(make("tr", {}, row));
    }
    more.hidden = body.rows.length === items.length;
    more.textContent = `Show more of ${number(items.length)}`;
  }
  grow(PAGE_OF_ROWS);
  const head = make("thead", {}, make("tr", {}, heads.map((text) => make("th", {}, text))));
  return make("div", { className: "scroll" }, make("table", {}, head, body), more);
}

function press(button, group) {
  group.querySelector("[aria-pressed=true]")?.setAttribute("aria-pressed", "false");
  button.setAttribute("aria-pressed", "true");
}

function choices(id, names, choose) {
  const group = byId(id);
  const pick = (index) => {
    press(group.children[index], group);
    return choose(index);
  };
  group.replaceChildren(...names.map((name, i) => make("button", { onclick: () => pick(i) }, name)));
  return pick;
}

function unpack(id) {
  const bytes = Uint8Array.from(atob(byId(id).textContent), (sign) => sign.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function plot(id, traces, layout, otherwise) {
  const box = byId(id);
  Plotly.purge(box);
  box.replaceChildren();
  if (!traces.length) return box.append(make("p", { className: "empty" }, otherwise));
  const axis = { gridcolor: themed("--line"), linecolor: themed("--line"), zeroline: false, automargin: true, ticklabelstandoff: 6 };
  return Plotly.newPlot(box, traces, {
    height: 250,
    margin: { l: 10, r: 10, t: 10, b: 10 },
    colorway: COLOURS,
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: getComputedStyle(document.body).fontFamily, color: themed("--faint") },
    hoverlabel: { namelength: -1 },
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  }, { displayModeBar: false, responsive: true });
}

const stepNames = (run) => run.steps.map((step) => `Step ${step.step}`);
const STEP_AXIS = { type: "category", showgrid: false, nticks: 16 };

function utilisation(usage, resource) {
  const room = own(usage?.allocatable, resource);
  return room ? (100 * (own(usage.requested, resource) ?? 0)) / room : null;
}

function showUsage(run, resource) {
  const share = (usage) => utilisation(usage, resource);
  const rows = [...new Set(run.steps.flatMap((step) => Object.keys(step.clusters)))]
    .map((name) => ({ name: plain(name), usages: run.steps.map((step) => own(step.clusters, name)) }))
    .filter((row) => row.usages.some((usage) => share(usage) !== null));
  const x = stepNames(run);
  const lost = (usage) => Boolean(usage?.link) && usage.link !== "Up";
  const remark = (usage) => (usage ? `${number(usage.nodes)} nodes${lost(usage) ? `, link ${plain(usage.link)}` : ""}` : "");
  if (rows.length > COLOURS.length) {
    const map = {
      type: "heatmap", x, y: rows.map((row) => row.name), zmin: 0, zmax: 100, xgap: 2,
      z: rows.map((row) => row.usages.map(share)),
      text: rows.map((row) => row.usages.map(remark)),
      colorscale: [[0, themed("--line")], [0.7, COLOURS[0]], [1, "#132f6b"]],
      colorbar: { ticksuffix: "%", thickness: 10, outlinewidth: 0 },
      hovertemplate: "%{y}: %{z:.1f}%, %{text}<extra></extra>",
    };
    const yaxis = { type: "category", autorange: "reversed", showgrid: false };
    return plot("usage", [map], { height: Math.min(520, 120 + 14 * rows.length), xaxis: STEP_AXIS, yaxis });
  }
  const lines = rows.map(({ name, usages }) => ({
    name, x, y: usages.map(share), text: usages.map(remark), mode: "lines+markers", cliponaxis: false,
    line: { width: 2.5 },
    marker: { size: usages.map((u) => (lost(u) ? 13 : 8)), symbol: usages.map((u) => (lost(u) ? "x" : "circle")), opacity: 1 },
    hovertemplate: "%{y:.1f}%, %{text}",
  }));
  const top = Math.max(100, ...lines.flatMap((line) => line.y));
  const layout = { showlegend: true, hovermode: "x", xaxis: STEP_AXIS, yaxis: { range: [0, top + 4], ticksuffix: "%" } };
  return plot("usage", lines, layout, "No cluster had nodes.");
}

function showResources(run) {
  const usages = run.steps.flatMap((step) => Object.values(step.clusters));
  const names = [...new Set(["cpu", "memory", ...usages.flatMap((usage) => Object.keys(usage.requested))])];
  const peaks = names.map((name) => usages.reduce((peak, usage) => Math.max(peak, utilisation(usage, name) ?? 0), 0));
  return choices("resources", names, (index) => showUsage(run, names[index]))(peaks.indexOf(Math.max(...peaks)));
}

const quantile = (sorted, share) => sorted[Math.max(0, Math.ceil(share * sorted.length) - 1)];

function showWaits(runs) {
  const end = 1.05 * Math.max(...runs.map((run) => run.waits.at(-1) ?? 0)) || 1;
  const curves = runs.filter((run) => run.waits.length).map((run) => {
    const points = Math.min(run.waits.length, 500);
    const shares = Array.from({ length: points + 1 }, (_, index) => index / points);
    const x = shares.map((share) => quantile(run.waits, share - 1e-9)).concat(end);
    return {
      name: plain(run.title), x, y: [...shares, 1].map((share) => 100 * share), text: x.map(duration),
      mode: "lines", line: { shape: "hv", width: 2.5 }, fill: runs.length > 1 ? "none" : "tozeroy",
      fillcolor: `${COLOURS[0]}22`, hovertemplate: "%{y:.1f}% within %{text}<extra></extra>",
    };
  });
  return plot("waits", curves, {
    legend: { orientation: "h", y: 1.15 },
    xaxis: { ticksuffix: " s", rangemode: "tozero", exponentformat: "none" },
    yaxis: { range: [0, 104], ticksuffix: "%" },
  }, "No pod was placed.");
}

function showPending(run) {
  const peaks = new Map();
  for (const [reason, count] of run.steps.flatMap((step) => Object.entries(step.pending))) {
    peaks.set(reason, Math.max(count, peaks.get(reason) ?? 0));
  }
  const reasons = [...peaks.keys()].sort((a, b) => peaks.get(b) - peaks.get(a));
  const series = reasons.slice(0, COLOURS.length - 1).map((reason) => ({ text: reason, reasons: [reason] }));
  const rest = reasons.slice(series.length);
  if (rest.length) series.push({ text: `${number(rest.length)} other reasons`, reasons: rest });
  byId("reasons").replaceChildren(...series.map(({ text }, index) => {
    const swatch = make("i");
    swatch.style.background = COLOURS[index];
    const onclick = () => search(run, `Pending ${peaks.has(text) ? text : ""}`, true);
    return make("li", {}, make("button", { onclick, title: "Find the pods that still wait for this reason" }, swatch, text));
  }));
  const bars = series.map(({ text, reasons }) => ({
    type: "bar", x: stepNames(run), name: plain(text.slice(0, 70)), hovertemplate: "%{y:,} pods",
    y: run.steps.map((step) => sum(reasons.map((reason) => own(step.pending, reason) ?? 0))),
  }));
  const few = Math.max(...run.steps.map((step) => sum(step.pending))) < 6;
  const layout = { height: Math.max(170, 250 - 20 * bars.length), barmode: "stack", bargap: 0.45, showlegend: false };
  return plot("pending", bars, { ...layout, xaxis: STEP_AXIS, yaxis: few ? { dtick: 1 } : {} }, "No pod was pending at the end of a step.");
}

function showSteps(run) {
  const operation = ({ verb, cluster, summary }) =>
    make("p", {}, make("b", {}, verb), ` ${summary ?? ""} `, cluster && cluster !== "source" && make("span", { className: "faint" }, `in ${cluster}`));
  byId("steps").replaceChildren(table(["Step", "Ended at", "What happened", "Placed", "Pending", "Longest wait"], run.steps, (step) => {
    const { first, count } = run.operations[step.step] ?? { first: [], count: 0 };
    const findings = run.expectations.filter((finding) => finding.step === step.step);
    const happened = [
      ...first.map(operation),
      count > first.length && faint(`and ${number(count - first.length)} more`),
      ...findings.map((finding) => make("p", {}, badge(finding.met ? "Met" : "Unmet"), ` ${finding.message}`)),
    ];
    const placed = Object.entries(step.placed);
    const where = placed.length <= 4 ? placed.map(([name, n]) => make("small", {}, `${name}: ${number(n)}`)) : [];
    return [String(step.step), duration(step.time), happened, [number(sum(step.placed)), ...where], number(sum(step.pending)), duration(step.waits?.longest)];
  }));
}

function figures(run) {
  const count = (state) => number(run.pods.state.filter((each) => each === state).length);
  return [
    ["Pods", number(run.pods.name.length)],
    ["Placed", count("Placed")],
    ["Pending", count("Pending")],
    ["Median wait", duration(quantile(run.waits, 0.5))],
    ["99th percentile", duration(quantile(run.waits, 0.99))],
    ["Expectations met", run.expectations.length ? `${run.expectations.filter((e) => e.met).length} of ${run.expectations.length}` : "–"],
  ];
}

function showComparison(runs) {
  const placed = (run) => run.steps.at(-1)?.placed ?? {};
  const targets = [...new Set(runs.flatMap((run) => Object.keys(placed(run))))];
  const each = runs.map(figures);
  const rows = [
    ...each[0].map(([name], index) => [name, ...each.map((values) => values[index][1])]),
    ...targets.map((name) => [`Placed in ${name}`, ...runs.map((run) => number(own(placed(run), name) ?? 0))]),
  ];
  const cells = ([name, ...values]) => [name, ...values.map((v) => (new Set(values).size > 1 ? make("b", {}, v) : v))];
  byId("compared").replaceChildren(table(["", ...runs.map((run) => run.title)], rows, cells));
  byId("comparison").hidden = false;
}

// For the nodes of one target, or for the targets themselves.
function judgement(noun, results, chosen) {
  const { filter, score: scores } = results.pluginResults ?? {};
  const passed = new Set(results.allFilteredNodes);
  const total = (name) => sum(Object.values(own(scores, name) ?? {}).map((s) => s.finalScore));
  const rows = (results.allCandidateNodes ?? []).map((name) => ({ name, total: total(name) }));
  rows.sort((a, b) => (b.name === chosen) - (a.name === chosen) || passed.has(b.name) - passed.has(a.name) || b.total - a.total);
  if (!rows.length) return faint(`No ${noun.toLowerCase()} was recorded.`);
  const plugins = [...new Set(Object.values(scores ?? {}).flatMap(Object.keys))];
  const heads = [noun, "Filter", ...(plugins.length ? ["Total", ...plugins.map((name) => name.replace(/(?<=[a-z])(?=[A-Z])/g, "\u200b"))] : [])];
  if (results.answers) heads.splice(2, 0, "Answer");
  const view = table(heads, rows, ({ name, total }) => {
    const verdicts = Object.entries(own(filter, name) ?? {});
    const vetoes = verdicts.filter(([, text]) => text !== "passed").map(([plugin, text]) => make("p", {}, make("b", {}, plugin), `: ${text}`));
    const word = name === chosen ? badge("Chosen") : passed.has(name) ? "passed" : "ruled out";
    const verdict = make("span", { title: verdicts.map((pair) => pair.join(": ")).join("\n") }, vetoes.length ? vetoes : word);
    const points = plugins.map((plugin) => {
      const s = own(own(scores, name), plugin);
      return s ? [score(s.finalScore), make("small", {}, `${score(s.rawScore)} → ${score(s.normalizedScore)}`)] : "";
    });
    if (vetoes.length) return [name, verdict];
    const answer = results.answers ? [own(results.answers, name) ?? "not asked"] : [];
    return [name, verdict, ...answer, ...(plugins.length ? [own(scores, name) ? make("b", {}, score(total)) : "", ...points] : [])];
  });
  return make("div", {}, view, plugins.length && faint("Each score is final, above raw → normalised."));
}

function folded(summary, open, content) {
  const details = make("details", {}, make("summary", {}, summary));
  const fill = () => details.childElementCount > 1 || details.append(...content());
  details.ontoggle = fill;
  if ((details.open = open)) fill();
  return details;
}

function attemptView(attempt, index, pod, last) {
  const title = [make("b", {}, `Attempt ${index + 1}`), ` in step ${attempt.step.major}, at ${duration(attempt.time)}: `, attempt.chosen ? `chose ${attempt.chosen}` : "no target chosen"];
  return folded(title, last, () => [
    judgement("Target", attempt, attempt.chosen),
    ...Object.entries(attempt.targets ?? {}).map(([name, results], place) => {
      const counts = `: ${number(results.allFilteredNodes?.length ?? 0)} of ${number(results.allCandidateNodes?.length ?? 0)} nodes passed`;
      const won = name === attempt.chosen;
      return folded([make("b", {}, name), counts], attempt.chosen ? won : place === 0, () => [judgement("Node", results, won && last ? pod.node : "")]);
    }),
  ]);
}

function decisionView({ verdicts = [], omitted, refusal }) {
  const cells = (v) => [v.target, badge(v.outcome), v.node ?? "", v.score == null ? "" : score(v.score), v.reason ?? ""];
  return [
    make("h4", {}, "The targets' answers"),
    refusal && make("p", {}, refusal),
    verdicts.length && table(["Target", "Outcome", "Node", "Score", "Reason"], verdicts, cells),
    omitted && faint(`and ${number(omitted)} more targets`),
  ];
}

let lastAsked;

async function showPod(run, index) {
  const asked = (lastAsked = {});
  const block = await unpack(`pods-${run.number}-${Math.floor(index / run.podsPerBlock)}`);
  if (asked !== lastAsked) return;
  const { pod, events } = block[index % run.podsPerBlock];
  const history = events.map((event) => {
    const kind = Object.keys(EVENTS).find((key) => event[key]);
    return { ...event, ...event[kind], word: EVENTS[kind] };
  });
  const attempts = history.flatMap((event) => event.scheduleResult ?? []);
  const cells = (e) => [`${e.step.major}.${e.step.minor}`, duration(e.time), badge(e.word), e.message || e.boundTo || ""];
  const parts = [
    make("h3", {}, `${run.pods.name[index]} `, badge(run.pods.state[index])),
    make("p", {}, Object.entries(pod.labels ?? {}).flatMap((pair) => [make("code", {}, pair.join("=")), " "])),
    pod.node && make("p", {}, `Placed on ${run.pods.place[index]} after ${duration(pod.wait)}.`),
    pod.message && make("p", {}, pod.message),
    ...(pod.decision ? decisionView(pod.decision) : []),
    make("h4", {}, "Attempts"),
    ...attempts.map((attempt, i) => attemptView(attempt, i, pod, i === attempts.length - 1)),
    !attempts.length && faint("This run has no detail per node for this pod."),
    history.length && make("h4", {}, "History"),
    history.length && table(["Step", "Time", "Event", ""], history, cells),
  ];
  byId("decision").replaceChildren(...parts.filter(Boolean));
}

function search(run, query, scroll = false) {
  const { name, state, place, reason, labels } = run.pods;
  run.texts ??= name.map((_, i) => `${name[i]} ${state[i]} ${place[i]} ${reason[i]} ${labels[i]}`.toLowerCase());
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const found = [];
  const exact = [];
  run.texts.forEach((text, index) => {
    if (words.every((word) => text.includes(word))) {
      (words.length === 1 && `/${name[index]}`.endsWith(`/${words[0]}`) ? exact : found).push(index);
    }
  });
  const matches = exact.concat(found);
  const list = byId("pods");
  const pick = (button, index) => {
    press(button, list);
    return showPod(run, index);
  };
  const grow = () => {
    for (const i of matches.slice(list.childElementCount, list.childElementCount + PAGE_OF_PODS)) {
      const button = make("button", { onclick: () => pick(button, i) }, make("span", {}, name[i]), badge(state[i]), make("small", {}, reason[i] || place[i]));
      list.append(make("li", {}, button));
    }
    byId("more").hidden = list.childElementCount === matches.length;
  };
  list.replaceChildren();
  grow();
  byId("more").onclick = grow;
  byId("search").value = query;
  byId("matches").textContent = `${number(matches.length)} of ${number(name.length)}`;
  if (scroll) byId("search").scrollIntoView({ behavior: "smooth" });
  if (matches.length) return pick(list.querySelector("button"), matches[0]);
  lastAsked = null;
  byId("decision").replaceChildren(make("p", { className: "empty" }, "No pod matches."));
}

function showRun(run) {
  byId("title").textContent = run.title;
  byId("version").textContent = `Berth ${run.version} scenario`;
  byId("phase").replaceChildren(badge(run.phase));
  const notice = (text, tone) => make("p", { className: `notice ${tone}` }, text);
  byId("notices").replaceChildren(...(run.message ? [notice(run.message, TONES[run.phase])] : []), ...run.notes.map((note) => notice(note, "")));
  byId("figures").replaceChildren(...figures(run).map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value))));
  showSteps(run);
  byId("search").oninput = (event) => search(run, event.target.value);
  return Promise.all([showResources(run), showPending(run), search(run, byId("search").value)]);
}

async function main() {
  const runs = await unpack("runs");
  runs.forEach((run, index) => {
    run.number = index;
    run.waits = Float64Array.from(run.pods.wait.filter((wait) => wait !== null)).sort();
  });
  byId("tabs").hidden = runs.length === 1;
  if (runs.length > 1) showComparison(runs);
  await Promise.all([choices("tabs", runs.map((run) => run.title), (index) => showRun(runs[index]))(0), showWaits(runs)]);
  document.body.setAttribute("aria-busy", "false");
}

main();
