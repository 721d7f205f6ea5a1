<?xml version="1.0"?>
<!-- A cart on a rail, with a uniform rod that pivots at one end. The pole hangs at 0 and stands at pi. -->
<robot name="cartpole">
  <link name="rail">
    <visual>
      <origin xyz="0 0 0.7"/>
      <geometry><box size="1.1 0.02 0.02"/></geometry>
    </visual>
  </link>

  <joint name="cart" type="prismatic">
    <parent link="rail"/>
    <child link="cart"/>
    <origin xyz="0 0 0.7"/>
    <axis xyz="1 0 0"/>
    <limit lower="-0.5" upper="0.5" effort="10" velocity="10"/>
  </joint>
  <link name="cart">
    <inertial>
      <mass value="0.5"/>
      <inertia ixx="3e-4" iyy="5.667e-4" izz="5.667e-4" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <geometry><box size="0.1 0.06 0.06"/></geometry>
    </visual>
  </link>

  <joint name="pole" type="continuous">
    <parent link="cart"/>
    <child link="pole"/>
    <origin xyz="0 -0.04 0"/>
    <axis xyz="0 -1 0"/>
  </joint>
  <link name="pole">
    <inertial>
      <origin xyz="0 0 -0.3"/>
      <mass value="0.1"/>
      <!-- m l^2 / 12 across the rod, and m r^2 / 2 along it -->
      <inertia ixx="3e-3" iyy="3e-3" izz="1.8e-6" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 -0.3"/>
      <geometry><cylinder radius="0.006" length="0.6"/></geometry>
    </visual>
  </link>
</robot>
