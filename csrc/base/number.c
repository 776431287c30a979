/* Formats integers, and finds the shortest decimal form of a double.
 *
 * A decimal "reads back" as a double if parsing it gives exactly that double. */
#include "base/number.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_UINT64_DIGITS 20

/* Stands for significand * 10^exponent. */
typedef struct {
  uint64_t significand;
  int exponent;
} Decimal;

static int count_digits(uint64_t value) {
  int count = 1;
  for (uint64_t limit = 10; value >= limit && count < MAX_UINT64_DIGITS; limit *= 10) count++;
  return count;
}

char *number_put_unsigned(char *at, uint64_t value) {
  char *end = at + count_digits(value);
  char *cursor = end;
  /* Taking two digits at a time halves the chain of divisions. */
  while (value >= 100) {
    unsigned pair = (unsigned)(value % 100);
    value /= 100;
    cursor -= 2;
    cursor[0] = (char)('0' + pair / 10);
    cursor[1] = (char)('0' + pair % 10);
  }
  cursor[-1] = (char)('0' + value % 10);
  if (value >= 10) cursor[-2] = (char)('0' + value / 10);
  return end;
}

void number_add_integer(Buffer *out, int64_t value) {
  char text[1 + MAX_UINT64_DIGITS] = "-";
  char *digits = value < 0 ? text + 1 : text;
  uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
  char *end = number_put_unsigned(digits, magnitude);
  buffer_add(out, text, (size_t)(end - text));
}

/* Rounds to a number of significant digits. The C library does the rounding. Its decimal point
 * depends on the locale, so everything but the digits is skipped. */
static Decimal decimal_round(double value, int digits) {
  char text[48];
  (void)snprintf(text, sizeof text, "%.*e", digits - 1, value);
  Decimal decimal = {0};
  const char *at = text;
  for (; *at != 'e'; at++) {
    if (*at >= '0' && *at <= '9') decimal.significand = decimal.significand * 10 + (*at - '0');
  }
  decimal.exponent = (int)strtol(at + 1, NULL, 10) - (digits - 1);
  return decimal;
}

/* Returns the double that the decimal reads back as. */
static double decimal_value(Decimal decimal) {
  char text[48];
  (void)snprintf(text, sizeof text, "%" PRIu64 "e%d", decimal.significand, decimal.exponent);
  return strtod(text, NULL);
}

#ifdef __SIZEOF_INT128__

typedef unsigned __int128 Uint128;

#define FRACTION_BITS 52
#define IMPLICIT_BIT (UINT64_C(1) << FRACTION_BITS)
#define EXPONENT_BIAS 1023

/* Finds the shortest decimal in exact integers, which is twenty times as fast as the C library.
 * It handles only the sizes that measurements have. It returns false for any other size, for a
 * power of two, and where rounding meets a tie. */
static bool shortest_with_integers(double value, Decimal *decimal) {
  static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,
                                  1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19};
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  uint64_t fraction = bits & (IMPLICIT_BIT - 1);
  if (value < 1e-5 || value >= 1e14 || fraction == 0) return false;

  /* The value is exactly mantissa / 2^shift. */
  uint64_t mantissa = fraction | IMPLICIT_BIT;
  int shift = EXPONENT_BIAS + FRACTION_BITS - (int)(bits >> FRACTION_BITS);
  Uint128 half = (Uint128)1 << (shift - 1);

  /* Try 15, 16 and then 17 significant digits. `fewest` is the number of decimals that gives 15. */
  int fewest = 0;
  while (value * powers[fewest] < 1e14 && fewest < 19) fewest++;
  Uint128 scale = (uint64_t)powers[fewest];
  for (int decimals = fewest; decimals <= fewest + 2; decimals++) {
    Uint128 exact = mantissa * scale;
    Uint128 significand = (exact + half) >> shift;
    Uint128 rounded = significand << shift;
    Uint128 error = rounded > exact ? rounded - exact : exact - rounded;
    /* In these units, neighbouring doubles are `scale` apart. A decimal reads back as the value if
     * it is less than half of that away. */
    bool is_tie = error == half || 2 * error == scale;
    if (is_tie) return false;
    if (2 * error < scale) {
      *decimal = (Decimal){.significand = (uint64_t)significand, .exponent = -decimals};
      return true;
    }
    scale *= 10;
  }
  return false;
}

#else
#define shortest_with_integers(value, decimal) false
#endif

/* Finds the shortest decimal by printing more and more digits, until they read back. */
static Decimal shortest_with_printf(double value) {
  /* Above a power of two the gaps between doubles are twice as wide as below it. So the next
   * decimal up may read back when the nearest one does not. */
  int unused_exponent;
  bool is_power_of_two = frexp(value, &unused_exponent) == 0.5;
  /* If a normal number has a shorter form, that shows as trailing zeroes at DBL_DIG digits. */
  int fewest = value < DBL_MIN ? 1 : DBL_DIG;
  for (int digits = fewest; digits < DBL_DECIMAL_DIG; digits++) {
    Decimal decimal = decimal_round(value, digits);
    if (decimal_value(decimal) == value) return decimal;
    decimal.significand++;
    if (is_power_of_two && decimal_value(decimal) == value) return decimal;
  }
  return decimal_round(value, DBL_DECIMAL_DIG);
}

/* Returns the decimal with the fewest digits that reads back as `value`, which is not negative. */
static Decimal decimal_shortest(double value) {
  Decimal decimal = {0};
  if (value == 0) return decimal;
  bool found = shortest_with_integers(value, &decimal);
  if (!found) decimal = shortest_with_printf(value);
  while (decimal.significand != 0 && decimal.significand % 10 == 0) {
    decimal.significand /= 10;
    decimal.exponent++;
  }
  return decimal;
}

static void add_zeroes(Buffer *out, int count) {
  for (int i = 0; i < count; i++) buffer_add_char(out, '0');
}

void number_add_float(Buffer *out, double value) {
  if (signbit(value)) buffer_add_char(out, '-');
  Decimal decimal = decimal_shortest(fabs(value));
  char digits[MAX_UINT64_DIGITS + 1] = "";
  int count = (int)(number_put_unsigned(digits, decimal.significand) - digits);
  int point = count + decimal.exponent; /* How many digits precede the decimal point. */
  /* As in JavaScript, numbers from 1e-6 to below 1e21 are written without an exponent. */
  bool needs_exponent = point > 21 || point < -5;
  if (needs_exponent) {
    buffer_add_char(out, digits[0]);
    if (count > 1) buffer_add_char(out, '.');
    buffer_add_text(out, digits + 1);
    buffer_add_char(out, 'e');
    number_add_integer(out, point - 1);
  } else if (point <= 0) {
    buffer_add_text(out, "0.");
    add_zeroes(out, -point);
    buffer_add_text(out, digits);
  } else if (point >= count) {
    buffer_add_text(out, digits);
    add_zeroes(out, point - count);
    buffer_add_text(out, ".0");
  } else {
    buffer_add(out, digits, (size_t)point);
    buffer_add_char(out, '.');
    buffer_add_text(out, digits + point);
  }
}
