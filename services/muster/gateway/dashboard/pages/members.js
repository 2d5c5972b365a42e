// A table of allocations, for an application's page and for a node's.

import { duration } from "../clock.js";
import { h } from "../dom.js";
import { size, spaced } from "../format.js";
import { appLink, badge, card, message, momentLink, name, nodeLink, none, pager, table } from "../parts.js";
import { here } from "../route.js";

export function memberName({ ask, index, attempt }) {
  return `${ask} ${index}${attempt ? `, attempt ${attempt}` : ""}`;
}

export function membersCard(title, page, clock, { onNode = false, output }) {
  const columns = [
    onNode && ["Application", appLink],
    ["Member", (member) => [name(memberName(member)), member.placeholder && h("span.tag", "placeholder")]],
    ["State", fate],
    onNode ? ["Size", (member) => size(member.size)] : ["Node", (member) => nodeLink(member.node)],
    ["GPUs", ({ devices }) => (devices.length ? ranges(devices) : none())],
    ["Placed", (member) => momentLink(clock, member.placedAt), "figure"],
    ["For", (member) => duration((member.releasedAt ?? clock.moment) - member.placedAt), "figure"],
    !onNode && [h("span.unseen", "Links"), outputLink, "figure"],
  ];
  if (!page.items.length)
    return card(
      title,
      null,
      message("No members", onNode ? "Nothing runs here at this moment." : "None has been placed so far."),
    );
  const rowProps = ({ placement }) => ({ key: placement, class: String(placement) === output && "chosen" });
  return card(
    title,
    null,
    table(title, columns, page.items, rowProps),
    (page.previous ?? page.next) !== null && pager(page),
  );
}

function outputLink(member) {
  return h("a", { href: here({ output: member.placement }), "aria-label": `Logs of ${memberName(member)}` }, "Logs");
}

function fate({ state, reason, exitCode, cause, preemption }) {
  if (preemption)
    return [
      badge("Preempted"),
      h("span.faint", " for "),
      preemption.app ? appLink(preemption) : `the max of ${preemption.asker.queue}`,
    ];
  if (state !== "Released") return badge(state);
  if (reason !== "Finished") return badge(spaced(reason));
  if (cause && cause !== "exited") return badge(spaced(cause), "bad");
  return exitCode ? badge(`Exit ${exitCode}`, "bad") : badge("Succeeded");
}

/** [0, 1, 2, 5] as "#0–2, #5". */
function ranges(devices) {
  const starts = devices.filter((device) => !devices.includes(device - 1));
  const ends = devices.filter((device) => !devices.includes(device + 1));
  return starts.map((start, index) => (start === ends[index] ? `#${start}` : `#${start}–${ends[index]}`)).join(", ");
}
