func.func private @names() attributes {value = [
  #qopt.scheme<per_tensor_affine>,
  #qopt.scheme<per_channel_affine, axis = 0>,
  #qopt.scheme<per_tensor_symmetric>,
  #qopt.scheme<per_channel_symmetric, axis = 1>,
  #qopt.scheme<int4_per_tensor>,
  #qopt.scheme<int4_per_channel, axis = 0>,
  #qopt.scheme<group_wise, axis = 1>,
  #qopt.scheme<i8, symmetric, scale = f32, range = [-127, 127], rounding = half_even>
]}
