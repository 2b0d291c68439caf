const assert = require("node:assert");
const { test } = require("node:test");
const { total } = require("../src/cart");

test("adds up prices", () => assert.equal(total([{ price: 2 }, { price: 3 }]), 5));
