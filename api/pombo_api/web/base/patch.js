const isObject = (value) => value?.constructor === Object;

/** The JSON Merge Patch from one object to another. Sending only this undoes nobody else's change. */
export function difference(before, after) {
  const patch = {};
  for (const name of new Set([...Object.keys(before), ...Object.keys(after)])) {
    if (JSON.stringify(before[name]) === JSON.stringify(after[name])) continue;
    const nested = isObject(before[name]) && isObject(after[name]);
    patch[name] = nested ? difference(before[name], after[name]) : (after[name] ?? null);
  }
  return patch;
}
