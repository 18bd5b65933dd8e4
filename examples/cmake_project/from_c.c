/* Runs a blend and a mixture-of-experts router on the simulator, through the C API. */

#include <frit/c_api.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static const frit_options options = {.struct_size = sizeof(frit_options), .device = "sim"};

static void check(frit_status status) {
  if (status == FRIT_OK) return;
  fprintf(stderr, "%s\n", frit_last_error());
  exit(1);
}

static bool blend(void) {
  const char* signature[] = {"A=f32[N]", "B=f32[N]", "m=bool[N]"};
  frit_kernel* kernel;
  check(frit_compile("C = A*m + B*(1-m)", signature, 3, &options, &kernel));

  const float a[] = {1, 2, 3};
  const float b[] = {10, 20, 30};
  const bool m[] = {true, false, true};
  float c[3];
  const int64_t shape[] = {3};
  /* In order of first appearance, then the output. */
  const frit_argument arguments[] = {{a, FRIT_F32, 1, shape, NULL},
                                     {m, FRIT_BOOL, 1, shape, NULL},
                                     {b, FRIT_F32, 1, shape, NULL},
                                     {c, FRIT_F32, 1, shape, NULL}};
  check(frit_kernel_launch(kernel, arguments, 4, NULL, NULL, 0));
  frit_kernel_destroy(kernel);
  printf("blend: %g %g %g\n", c[0], c[1], c[2]);
  return c[0] == 1 && c[1] == 20 && c[2] == 3;
}

/* Expert 1 scores highest, but its pair is not among the best two of the four. */
static bool route(void) {
  const char* signature[] = {"x=f32[?,8]", "bias=f32[8]", "scale=float"};
  frit_kernel* kernel;
  check(frit_compile("weights, experts = fused_add_topk_div(x, bias, 4, 2, 2, 2, scale=scale)", signature, 3, &options,
                     &kernel));

  const float logits[] = {0, 3, 1, 1.5, 2, 2.5, -1, -2};
  const float bias[8] = {0};
  const double scale = 10;
  float weights[2];
  int32_t experts[2];
  const int64_t shape[] = {1, 8};
  int64_t chosen[2];
  const frit_argument arguments[] = {{logits, FRIT_F32, 2, shape, NULL},
                                     {bias, FRIT_F32, 1, shape + 1, NULL},
                                     {&scale, FRIT_F64, FRIT_SCALAR, NULL, NULL},
                                     {weights, FRIT_F32, 2, chosen, NULL},
                                     {experts, FRIT_I32, 2, chosen, NULL}};
  check(frit_kernel_output_shape(kernel, arguments, 3, 3, chosen));
  size_t bytes;
  check(frit_kernel_workspace_bytes(kernel, arguments, 5, &bytes));
  void* workspace = malloc(bytes);
  check(frit_kernel_launch(kernel, arguments, 5, NULL, workspace, bytes));
  free(workspace);
  frit_kernel_destroy(kernel);
  printf("router: experts %d and %d, weights %g and %g\n", experts[0], experts[1], weights[0], weights[1]);
  return experts[0] == 5 && experts[1] == 4 && weights[0] > 5.119 && weights[0] < 5.121;
}

int main(void) { return blend() && route() ? 0 : 1; }
