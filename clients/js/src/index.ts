export { connect } from "./device.js";
export type { Device, Outcome } from "./device.js";
export type { Options } from "./options.js";
export type { DeviceStorage } from "./storage.js";
