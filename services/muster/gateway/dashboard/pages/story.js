// What happened to an application, in sentences.

import { duration } from "../clock.js";
import { h } from "../dom.js";
import { appLink, card, momentLink, name, toneOf } from "../parts.js";

export function storyCard(states, { waits, preemptions, omitted }, clock) {
  const entries = [
    ...states.map(stateEntry),
    ...preemptions.map(preemptionEntry),
    ...waits.filter(({ span }) => span).map(waitEntry),
  ];
  entries.sort((one, other) => one.time - other.time);
  const line = ({ time, tone, words }) => h("li", { class: tone }, momentLink(clock, time), h("i"), h("p", words));
  return card(
    "What happened",
    h("span.faint", omitted.join(" ")),
    h("ol.story", { "aria-label": "What happened" }, entries.map(line)),
  );
}

function stateEntry({ time, state, reason }) {
  return { time, tone: toneOf(state), words: [h("b", state), reason && h("span.faint", ` · ${reason}`)] };
}

function waitEntry({ ask, placeholder, since, until, span, text }) {
  const who = [placeholder ? "The placeholders of " : "Ask ", name(ask)];
  return {
    time: since,
    tone: "warn",
    words: [h("b", who, ` waited ${duration(span)}${until === null ? " so far" : ""}. `), text],
  };
}

function preemptionEntry({ time, preemption, text }) {
  return {
    time,
    tone: "bad",
    words: [h("b", "Preempted", preemption.app && [" for ", appLink(preemption)], ". "), text],
  };
}
