package shop;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import org.junit.jupiter.api.Disabled;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class OrdersTest {
    static final boolean BROKEN = Boolean.getBoolean("broken");

    @Test
    void settles() {
        assertEquals(30, 31, "the flake");
    }

    @Test
    void settlesTwice() {
        assertFalse(BROKEN);
    }

    @Test
    void sums() {}

    @Disabled("needs the card reader")
    @Test
    void reads() {}

    @ParameterizedTest
    @ValueSource(ints = {1, 2, 3})
    void rounds(int cents) {
        assertFalse(BROKEN && cents == 2);
    }

    @Nested
    class Refunds {
        @Test
        void settles() {
            assertFalse(BROKEN);
        }
    }
}
