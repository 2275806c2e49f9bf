/** Unsigned little-endian integers, and their bytes. */

/** The bytes of the narrowest unsigned integer that holds everything below `bound`. */
export function widthFor(bound: number): number {
  return [1, 2, 4].find((width) => bound <= 256 ** width) ?? 8;
}

const scratch = new DataView(new ArrayBuffer(8));

/** The little-endian 64-bit word that starts at `start`, with zeros past the end. */
export function wordAt(bytes: Uint8Array, start: number): bigint {
  for (let place = 0; place < 8; place++) scratch.setUint8(place, bytes[start + place] ?? 0);
  return scratch.getBigUint64(0, true);
}

export function bytesOfWord(word: bigint): number[] {
  scratch.setBigUint64(0, word, true);
  return [0, 1, 2, 3, 4, 5, 6, 7].map((place) => scratch.getUint8(place));
}

/** Integers below `bound`, each in the narrowest width that holds any of them. */
export function packed(bound: number, integers: number[]): number[] {
  const [bits, bytes] = [8 * widthFor(bound), [] as number[]];
  for (const integer of integers) {
    for (let shift = 0; shift < bits; shift += 8) bytes.push((integer >>> shift) & 255);
  }
  return bytes;
}
