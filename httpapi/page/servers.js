// The table of a tier: one row for each server, however many resources it is watched for.

// The states, the worst first, as in the command.
const gravity = ["diverged", "denied", "unready", "unreachable", "behind", "duplicate", "pending", "current"];
const worseFirst = (a, b) => gravity.indexOf(a.state) - gravity.indexOf(b.state);
// A pending server has not been tried yet, and a second address without a vote does no harm.
const isSick = ({ state, voting }) => state !== "current" && state !== "pending" && (voting || state !== "duplicate");
const highest = (numbers) => Math.max(0, ...numbers);

// mergeServer takes one server's parts, each with its resource, and keeps the worst of each fact.
function mergeServer(parts) {
  const worst = parts.toSorted(worseFirst)[0];
  const resources = parts.filter((part) => part.state === worst.state).map((part) => part.resource);
  const steps = highest(parts.map((part) => part.recentLagSeconds.length));
  return {
    ...worst,
    where: isSick(worst) && resources.length < parts.length ? `in ${firstFew(resources)}` : "",
    lagSeconds: highest(parts.map((part) => part.lagSeconds)),
    // The series end together, and a resource that is new has a short one.
    recentLagSeconds: Array.from({ length: steps }, (_, i) => highest(parts.map((part) => part.recentLagSeconds.at(i - steps) ?? 0))),
  };
}

// mergeTiers gives the replicas one tier, as each etcd has, and puts the trouble first.
function mergeTiers(tiers) {
  const groups = Map.groupBy(tiers, (tier) => (tier.tier === "apiserver" ? tier.tier : tierName(tier)));
  const merged = [...groups].map(([name, parts]) => {
    const servers = parts.flatMap((part) => part.members.map((server) => ({ ...server, resource: part.resource })));
    const members = [...Map.groupBy(servers, (server) => server.name).values()].map(mergeServer).sort(worseFirst);
    return {
      ...parts[0], name, members,
      resources: name === "apiserver" ? parts.map((part) => part.resource).filter(Boolean) : [],
      tooFew: parts.some((part) => part.current < part.required),
      current: members.filter((server) => server.voting && server.state === "current").length,
      state: members[0]?.state ?? "unreachable",
    };
  });
  return merged.sort(worseFirst);
}

// plot draws on a scale that the tier's servers share, with the allowed lag as a dashed line.
function plot(server, scale) {
  const lags = server.recentLagSeconds;
  const x = (i) => 100 - (100 * (lags.length - 1 - i)) / (scale.steps - 1);
  const y = (lag) => 30 - (28 * lag) / scale.top;
  const points = lags.map((lag, i) => `${x(i)},${y(lag)}`).join(" ");
  return el("div", { class: "plot" },
    svg("svg", { viewBox: "0 0 100 32", preserveAspectRatio: "none", role: "img", class: tone(server.state) },
      svg("title", {}, `Highest recent lag: ${duration(highest(lags))}`),
      svg("line", { x1: 0, x2: 100, y1: y(scale.allowed), y2: y(scale.allowed) }),
      lags.length > 0 && svg("polygon", { points: `${x(0)},30 ${points} 100,30` }),
      svg("polyline", { points })),
    el("div", { class: "scale" }, el("span", {}, duration(scale.top)), el("span", {}, "0")));
}

// The name of a replica behind a load balancer is an address, and the time at which the replica started.
const isBalanced = (server) => /@\d{4}-.*Z$/.test(server.name);

function serverRow(server, scale) {
  const address = isBalanced(server) ? `through ${server.endpoint}` : !server.endpoint?.endsWith(`//${server.name}`) && server.endpoint;
  return el("tr", { "data-key": server.name },
    el("td", {}, el("strong", {}, el("bdi", {}, server.host ?? server.name)), !server.voting && quiet(" no vote"),
      quiet(server.host && server.name, "div"), quiet(address, "div")),
    el("td", {}, badge(server.state), " ", quiet([server.where, plain(server.message)].filter(Boolean).join(": ")),
      server.state === "diverged" && whatToDo("rvobservermemberdiverged")),
    el("td", { "data-label": "Position" }, server.resourceVersion ?? "–"),
    el("td", { "data-label": "Lag" }, server.up || server.lagSeconds ? duration(server.lagSeconds) : "–"),
    el("td", {}, plot(server, scale)));
}

function tierSection(tier, status) {
  const series = tier.members.map((m) => m.recentLagSeconds);
  const scale = {
    steps: Math.max(2, ...series.map((lags) => lags.length)),
    top: Math.max(status.maxLagSeconds, ...series.flat()),
    allowed: status.maxLagSeconds,
  };
  const [one, several] = tier.tier === "etcd" ? ["Member", "members"] : ["Replica", "replicas"];
  const needed = tier.required === tier.total ? "" : ` (${tier.required} needed)`;
  const spare = tier.spare === undefined ? "" : `; ${tier.spare} more may fail`;
  const legend = [
    `The plots show the last ${duration(scale.steps * status.lagStepSeconds)}, and the dashed line the lag that is allowed: ${duration(scale.allowed)}.`,
    tier.resources.length > 0 && `Each row covers ${tier.resources.join(", ")}.`,
    tier.members.some(isBalanced) && "Behind a load balancer, a replica is named by an address and the time at which it started.",
  ];
  return el("section", { "data-key": tier.name },
    heading(el("h2", {}, tier.name), tier.tooFew && badge(needed ? "too few are current" : "not all are current"), quiet(`${tier.current} of ${tier.total} ${several} current${needed}${spare}`)),
    el("table", {},
      el("thead", {}, el("tr", {}, ...[one, "State", "Position", "Lag", "Recent lag"].map((name) => el("th", {}, name)))),
      el("tbody", {}, ...tier.members.map((server) => serverRow(server, scale)))),
    quiet(legend.filter(Boolean).join(" "), "p"));
}
