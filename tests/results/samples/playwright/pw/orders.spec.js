const { test, expect } = require('@playwright/test')
test.describe('orders', () => {
  test('settles', () => { expect(30).toBe(31) })
  test('sums', () => {})
})
test('', () => {})
