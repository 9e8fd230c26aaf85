// SPDX-License-Identifier: GPL-2.0

// Zooms and searches the flame graph that draw.rs has drawn. This file is put into every graph
// unchanged. Names reach it only as the text of elements, and it writes only text.
"use strict";

const graph = document.getElementById("graph");
const field = document.getElementById("search");
const matched = document.getElementById("matched");
const pointed = document.getElementById("pointed");

// `start` and `size` are shares of the whole graph. A box comes after the one that it stands on.
const boxes = new Map(
  Array.from(graph.children, (group) => {
    const shape = group.querySelector("rect");
    const box = {
      group,
      shape,
      text: group.querySelector("text"),
      label: group.querySelector("desc").textContent.trim(),
      start: Number(group.dataset.start),
      size: Number(group.dataset.size),
      y: Number(shape.getAttribute("y")),
      name: group.querySelector("title").textContent.replace(/ \([^(]*\)$/, "").toLowerCase(),
    };
    return [group, box];
  }),
);
const whole = { start: 0, size: 1, y: Infinity };

const [left, width, least, character] = ["left", "width", "least", "character"].map((key) =>
  Number(graph.dataset[key]),
);

function write(box, room) {
  const letters = Array.from(box.label);
  const count = Math.floor((room - 6) / character);
  const cut = count > 1 ? `${letters.slice(0, count - 1).join("")}…` : "";
  box.text.textContent = letters.length <= count ? box.label : cut;
}

function zoom(chosen) {
  const place = (share) => Math.min(Math.max((share - chosen.start) / chosen.size, 0), 1) * width;
  for (const box of boxes.values()) {
    const [from, to] = [place(box.start), place(box.start + box.size)];
    const isShown = to - from >= least;
    box.group.classList.toggle("hidden", !isShown);
    if (isShown) {
      box.group.classList.toggle("below", box.y > chosen.y);
      box.shape.setAttribute("x", left + from);
      box.shape.setAttribute("width", to - from);
      box.text.setAttribute("x", left + from + 3);
      write(box, to - from);
    }
  }
}

function search() {
  const words = field.value.trim().toLowerCase();
  let [share, countedTo] = [0, 0];
  for (const box of boxes.values()) {
    const isMatch = words !== "" && box.name.includes(words);
    box.group.classList.toggle("match", isMatch);
    // A match that stands on another match has been counted with it.
    if (isMatch && box.start + box.size / 2 > countedTo) {
      share += box.size;
      countedTo = box.start + box.size;
    }
  }
  const percent = share < 0.001 ? "under 0.1" : (100 * share).toFixed(1);
  const result = share > 0 ? `${percent}% of the whole` : "no match";
  matched.textContent = words === "" ? "" : result;
}

const boxAt = (event) => boxes.get(event.target.closest("g"));

document.addEventListener("click", (event) => {
  if (event.target !== field) zoom(boxAt(event) ?? whole);
});
document.addEventListener("mouseover", (event) => {
  pointed.textContent = boxAt(event)?.group.querySelector("title").textContent ?? "";
});
document.addEventListener("keydown", (event) => {
  const isFind = event.key === "f" && (event.ctrlKey || event.metaKey);
  if (event.key === "Escape") {
    field.value = "";
    search();
    zoom(whole);
  } else if (isFind || (event.key === "/" && event.target !== field)) {
    event.preventDefault();
    field.focus();
  }
});
field.addEventListener("input", search);
document.documentElement.classList.add("scripted");
