// Loaded first by each Node or Bun child of a run that has no seal, to bring its connections to the proxy.
// Node's clients ignore the proxy variables, all of them before version 22.21 and many since.
// tunnels.py is the other side.
"use strict";

const childProcess = require("child_process");
const net = require("net");

const proxyPort = Number(process.env.HARNESS_PROXY_PORT);
const given = {}; // what the run set, before the program could change it
for (const name of (process.env.HARNESS_VARIABLES || "").split(",")) {
  if (process.env[name] !== undefined) given[name] = process.env[name];
}

// Resolves to a port that stands for the address, or to 0 if the child is to go there itself.
function askForPort(connect, host, port) {
  const address = host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
  return new Promise((resolve, reject) => {
    let reply = "";
    const proxy = connect.call(new net.Socket(), proxyPort, "127.0.0.1");
    proxy.write(`CONNECT ${address} HTTP/1.1\r\nhost: ${address}\r\nharness-port-for: node\r\n\r\n`);
    proxy.on("data", (data) => (reply += data));
    proxy.on("error", () => {}); // "close" follows
    proxy.on("close", () => {
      if (/^\d+$/.test(reply)) return resolve(Number(reply));
      const details = { code: "ECONNREFUSED", syscall: "connect", address: host, port };
      reject(Object.assign(new Error(`connect ECONNREFUSED ${address}`), details));
    });
  });
}

// Every client of Node's comes to this method, over TLS too.
function divertSockets() {
  const connect = net.Socket.prototype.connect;
  net.Socket.prototype.connect = function (...args) {
    const [options, onConnect] = Array.isArray(args[0]) ? args[0] : net._normalizeArgs(args);
    const port = Number(options.port);
    const isTcp = !options.path && Number.isInteger(port) && port > 0 && port < 65536;
    if (!isTcp || port === proxyPort) return connect.apply(this, args);

    const wasDestroyed = this.destroyed; // a closed socket may connect again
    const isGivenUp = () => this.destroyed && !wasDestroyed;
    this.connecting = true; // so that what is written meanwhile waits
    askForPort(connect, options.host || "localhost", port)
      .then((standIn) => {
        if (isGivenUp()) return;
        const diverted = { ...options, host: "127.0.0.1", port: standIn, family: 4, localAddress: undefined };
        connect.call(this, standIn ? diverted : options, onConnect);
      })
      .catch((error) => this.destroy(error));
    return this;
  };
}

// Bun's fetch is native, and follows the variables. But a program may add to NO_PROXY, as Cline adds loopback.
function keepFetchOnProxy() {
  globalThis.fetch = new Proxy(globalThis.fetch, {
    apply(fetch, _, args) {
      const theirs = { NO_PROXY: process.env.NO_PROXY || "", no_proxy: process.env.no_proxy || "" };
      for (const name in theirs) process.env[name] = given.NO_PROXY;
      try {
        return fetch(...args);
      } finally {
        Object.assign(process.env, theirs);
      }
    },
  });
}

// MCP's clients, among others, start a program with a bare environment.
function passVariablesOn() {
  const spawn = childProcess.ChildProcess.prototype.spawn;
  childProcess.ChildProcess.prototype.spawn = function (options) {
    const pairs = options.envPairs || [];
    for (const [name, value] of Object.entries(given)) {
      if (!pairs.some((pair) => pair.startsWith(`${name}=`))) pairs.push(`${name}=${value}`);
    }
    return spawn.call(this, options);
  };
}

if (proxyPort) {
  if (process.versions.bun) {
    keepFetchOnProxy();
  } else {
    divertSockets();
    passVariablesOn();
  }
}
