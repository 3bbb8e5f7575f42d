package shop;

import static org.junit.jupiter.api.Assertions.assertFalse;

import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;

class TillTest {
    @AfterAll
    static void close() {
        assertFalse(OrdersTest.BROKEN, "the drawer is stuck");
    }

    @Test
    void settles() {}
}
